"""In a module of its own because Sphinx pickles its settings."""


def slug(heading: str) -> str:
    """JupyterLab's rule, so that one link to a section works there and on the site."""
    return heading.replace(" ", "-")
