// Sphinx takes the words out of the address as it highlights them, so we read them first.
const SOUGHT = new URLSearchParams(location.search).get("highlight")?.toLowerCase() ?? "";

// The theme loads the search on every page, and Sphinx then highlights on none.
function showMatch() {
  if (!SOUGHT) return;
  SphinxHighlight.highlightSearchWords(); // marks them 10 ms from now
  setTimeout(scrollToMatch, 20);
}

// The best match is the first that has the whole phrase around it, or else the most of its words.
function scrollToMatch() {
  const section = document.getElementById(decodeURIComponent(location.hash.slice(1)));
  const scope = section?.querySelector(".highlighted") ? section : document.querySelector("article");
  const marks = [...scope.querySelectorAll(".highlighted")];
  const scores = marks.map((mark) => {
    const block = mark.closest("p, pre, h1, h2, h3, h4") ?? mark.parentElement;
    const text = block.textContent.toLowerCase().replace(/\s+/g, " ");
    return [...SOUGHT.split(" "), SOUGHT].filter((words) => text.includes(words)).length;
  });
  const match = marks[scores.indexOf(Math.max(...scores))];
  match?.closest("details")?.setAttribute("open", "");
  match?.scrollIntoView({ block: "center", behavior: "instant" });
}

// Sphinx stores the words for whichever page opens next. We put them in the results' links instead.
function highlightOnlyInResults() {
  const query = Search.query;
  Search.query = (text) => {
    query(text);
    const words = localStorage.getItem("sphinx_highlight_terms") ?? "";
    localStorage.removeItem("sphinx_highlight_terms");
    const results = document.getElementById("search-results");
    if (!results) return;
    const label = () => {
      for (const link of results.querySelectorAll("li > a")) link.search = new URLSearchParams({ highlight: words });
    };
    label();
    new MutationObserver(label).observe(results, { childList: true, subtree: true });
  };
}

// The theme puts its menus inside the part of a page that Sphinx quotes in a search result.
function quoteOnlyTheArticle() {
  Search.htmlToText = (html, anchor) => {
    const article = new DOMParser().parseFromString(html, "text/html").querySelector("article");
    for (const extra of article.querySelectorAll(".headerlink, .get, script, style")) extra.remove();
    const section = anchor && article.querySelector(`#${CSS.escape(anchor.slice(1))}`);
    return (section || article).textContent;
  };
}

// Many readers know these things by other names than the book's.
const OUR_WORDS = [
  [/\bdenorm(al(i[sz]ed)?)?s?\b/gi, "subnormal"],
  [/\b(layer|rms)norms?\b/gi, "$1 norm"],
  [/\b(ftz|daz)\b/gi, "flush"],
];

function searchForOurWords() {
  const query = Search.query;
  Search.query = (words) => query(OUR_WORDS.reduce((text, pair) => text.replace(...pair), words));
}

// A phone shows no scroll bar, so a number that is cut off would read as a whole one.
function markWideTables() {
  for (const box of document.querySelectorAll("article .pst-scrollable-table-container")) {
    const update = () => {
      const hidden = box.scrollWidth - box.clientWidth;
      box.classList.toggle("wide", hidden > 1);
      box.classList.toggle("more", hidden - box.scrollLeft > 1);
    };
    box.addEventListener("scroll", update);
    addEventListener("resize", update);
    addEventListener("load", update);
    box.closest("details")?.addEventListener("toggle", update);
    update();
  }
}

// On a phone the contents are a drawer, which would go on covering the section that was chosen.
function closeDrawer(event) {
  event.target.closest("dialog a[href]")?.closest("dialog").close();
}

// Turning a phone rewraps all the text above the reader, and the browser may not make up for that.
function keepTheReadersPlace() {
  const blocks = [...document.querySelectorAll("article :is(h1, h2, h3, p, pre, :has(> .long)):not(.long *)")];
  const box = (block) => block.getBoundingClientRect();
  const isInView = (block) => box(block).bottom > 0 && box(block).top < innerHeight;
  let width, anchor, top;

  function update() {
    const newWidth = document.documentElement.clientWidth;
    if (anchor && newWidth !== width) scrollBy({ top: box(anchor).top - top, behavior: "instant" });
    const inView = blocks.filter(isInView);
    anchor = scrollY > 0 && (inView.find((block) => box(block).top >= 0) ?? inView[0]);
    top = anchor && box(anchor).top;
    width = newWidth;
  }

  addEventListener("scroll", update);
  addEventListener("resize", update);
}

document.addEventListener("DOMContentLoaded", () => {
  markWideTables();
  keepTheReadersPlace();
  quoteOnlyTheArticle();
  searchForOurWords();
  highlightOnlyInResults();
});
addEventListener("click", closeDrawer);
addEventListener("load", showMatch);
