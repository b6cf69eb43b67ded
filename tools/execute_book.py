"""Re-execute notebooks in place. Where the results are the same, no byte changes."""

import sys
from pathlib import Path
from typing import Any

import nbformat
from nbclient import NotebookClient

KERNEL = {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"}
WIDGET = "application/vnd.jupyter.widget-view+json"


class Client(NotebookClient):
    """Does not play a widget's front end: its messages to a busy kernel can hang the run."""

    def on_comm_open_jupyter_widget(self, msg: dict[str, Any]) -> None:
        pass

    def clear_output(self, outs: list[Any], msg: dict[str, Any], cell_index: int) -> None:
        pass


def execute(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    options: dict[str, Any] = {"record_timing": False, "coalesce_streams": True, "timeout": 120}
    Client(notebook, resources={"metadata": {"path": path.parent}}, **options).execute()
    notebook.metadata = {"kernelspec": KERNEL, "language_info": {"name": "python"}}
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            # A widget is dead without its kernel, and has a random id. Keep only its plain text.
            if output.get("data", {}).pop(WIDGET, None):
                cell.outputs = [output]
    nbformat.write(notebook, path)


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        print(path, flush=True)
        execute(path)
