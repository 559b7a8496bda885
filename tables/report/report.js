// The browser of items. All text enters the page as text nodes, never as markup.
"use strict";

const pageSize = 10;
const getElement = (id) => document.getElementById(id);
const browsers = JSON.parse(getElement("data").textContent);
let pageIndex = 0;

function createElement(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

const hasDistinctValues = (values) => new Set(values).size > 1;

const filters = {
  all: () => true,
  scores: (responses) => hasDistinctValues(responses.map((response) => response.score)),
  answers: (responses) => hasDistinctValues(responses.map((response) => response.answer)),
  wrong: (responses) => responses.every((response) => response.score === 0),
  failed: (responses) => responses.some((response) => response.unparsed || response.truncated || response.error),
};

const formatSource = (source) => source.variant + (source.intervention ? ` · ${source.intervention}` : "");

// The name of a sweep point may wrap before its settings.
const insertWordBreaks = (name) => name.split(/(?=\[)/).flatMap((piece) => [createElement("wbr", {}), piece]);

function renderTracePart(part) {
  if (part.text) return part.text;
  const label = `${part.latents ?? 0} latent${part.latents === 1 ? "" : "s"}${part.forced ? ", forced stop" : ""}`;
  if (part.sketch) return createElement("img", { src: part.sketch, className: "decoded-sketch", alt: label, title: label });
  return createElement("span", { className: "latents" }, label);
}

function renderResponse(response, source) {
  const outcome = { 0: "wrong", 1: "right" }[response.score] ?? "";
  const status = [outcome || `score ${response.score.toFixed(2)}`, response.unparsed && "unparsed", response.truncated && "cut off", response.error];
  return createElement("div", { className: `response ${outcome}` },
    createElement("h4", { title: `seed ${source.seed}` }, ...insertWordBreaks(formatSource(source))),
    createElement("div", {}, createElement("span", { className: "status" }, status.filter(Boolean).join(", ")), response.answer && `: ${response.answer}`),
    createElement("div", { className: "trace" }, ...(response.trace ?? []).map(renderTracePart)));
}

function renderItem(item, sources, selected) {
  const renderImages = (urls, className, alt) => (urls ?? []).map((src) => createElement("img", { src, className, alt, title: alt }));
  return createElement("article", {},
    createElement("div", {},
      createElement("h3", {}, item.id),
      createElement("div", { className: "images" },
        ...renderImages(item.images, "", "Image"), ...renderImages(item.sketches, "sketch", "True sketch, not shown to the model")),
      createElement("p", { className: "prompt" }, item.prompt),
      createElement("div", {}, createElement("span", { className: "label" }, "Reference: "), item.reference)),
    createElement("div", { className: "responses" }, ...selected.map((i) => renderResponse(item.responses[i], sources[i]))));
}

function showPage() {
  const { items, sources } = browsers[getElement("eval").selectedIndex];
  const selected = [...getElement("sources").querySelectorAll(":checked")].map((checkbox) => Number(checkbox.value));
  const query = getElement("search").value.toLowerCase();
  const matches = items.filter((item) => {
    const responses = selected.map((i) => item.responses[i]);
    const texts = [item.id, item.prompt, item.reference, ...responses.flatMap((response) => (response.trace ?? []).map((part) => part.text ?? ""))];
    return filters[getElement("filter").value](responses) && texts.some((text) => text.toLowerCase().includes(query));
  });
  const start = pageIndex * pageSize;
  const shown = matches.slice(start, start + pageSize);
  getElement("list").replaceChildren(...shown.map((item) => renderItem(item, sources, selected)));
  getElement("position").textContent = shown.length ? `${start + 1}–${start + shown.length} of ${matches.length}` : "No items";
  getElement("previous").disabled = pageIndex === 0;
  getElement("next").disabled = start + pageSize >= matches.length;
}

function goToPage(index) {
  pageIndex = index;
  showPage();
}

function showEval() {
  const { items, total, sources } = browsers[getElement("eval").selectedIndex];
  const scope = items.length === total ? `All ${total} items` : `${items.length} of ${total} items, favoring those where variants disagree`;
  getElement("scope").textContent = `${scope}. Responses are those of each variant's first seed. A dashed frame marks a true sketch.`;
  getElement("sources").replaceChildren(...sources.map((source, value) =>
    createElement("label", {}, createElement("input", { type: "checkbox", value, checked: !source.intervention }), " ", formatSource(source))));
  goToPage(0);
}

getElement("eval").append(...browsers.map((browser) => createElement("option", {}, browser.eval)));
getElement("eval").addEventListener("change", showEval);
getElement("filter").addEventListener("change", () => goToPage(0));
getElement("sources").addEventListener("change", () => goToPage(0));
getElement("search").addEventListener("input", () => goToPage(0));
getElement("previous").addEventListener("click", () => goToPage(pageIndex - 1));
getElement("next").addEventListener("click", () => goToPage(pageIndex + 1));
showEval();
