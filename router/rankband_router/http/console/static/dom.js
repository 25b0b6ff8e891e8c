// Builds elements and puts them on the page. A string only ever becomes a text node.

const SVG_TAGS = new Set(["svg", "g", "rect", "line", "text", "title"]);

export const $ = (id) => document.getElementById(id);

/** `h("td.number", {title}, "7")`. The attributes are optional. Lists are flattened, and blanks left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) if (value !== false) element.setAttribute(name, value);
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

/**
 * Changes only what differs, so that focus, scrolling, selections and tooltips outlive a refresh.
 * An element with an id or a `data-key` stays the same element wherever it moves among its siblings.
 */
export function show(parent, ...children) {
  patch(parent, h("div", children));
}

const keyOf = (node) => `${node.nodeName} ${node.id || node.dataset?.key || ""}`;
const hasFocus = (node) => node.contains(document.activeElement);

function patch(parent, wanted) {
  const unused = Map.groupBy([...parent.childNodes].reverse(), keyOf);
  const children = [...wanted.childNodes].map((child) => {
    const old = unused.get(keyOf(child))?.pop();
    return old ? update(old, child) : child;
  });
  for (const old of [...unused.values()].flat()) {
    // A row that leaves its list waits, marked, until the focus has left it.
    if (old.matches?.("li[data-key]") && hasFocus(old)) {
      old.classList.add("gone");
      children.push(old);
    } else old.remove();
  }
  let next = parent.firstChild;
  for (const child of children) {
    // To move an element would take its focus away, so the others move around it.
    if (child === next || hasFocus(child)) next = child.nextSibling;
    else parent.insertBefore(child, next);
  }
}

function update(old, wanted) {
  if (old.isEqualNode(wanted)) return old;
  if (old.nodeType === Node.TEXT_NODE) return Object.assign(old, { data: wanted.data });
  // What is being typed stays, unless the field is given another value.
  if (old.nodeName === "INPUT" && old.defaultValue !== wanted.defaultValue) old.value = wanted.defaultValue;
  for (const name of old.getAttributeNames()) if (!wanted.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of wanted.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  patch(old, wanted);
  return old;
}

/** Elements are reused from one drawing to the next, so they have no listeners of their own. */
export function on(type, selector, handle) {
  addEventListener(type, (event) => {
    const element = event.target.closest?.(selector);
    if (element) handle(element);
  });
}

/** A heading that starts with ">" is of a column of numbers. */
export function table(headings, rows) {
  const cell = (tag, column, content) => h(headings[column].startsWith(">") ? `${tag}.number` : tag, content);
  return h("div.scroll", h("table",
    h("thead", h("tr", headings.map((heading, column) => cell("th", column, heading.replace(">", ""))))),
    h("tbody", rows.map((row) => h("tr", row.map((content, column) => cell("td", column, content))))),
  ));
}

export const card = (id, title, ...content) => h("section.card", { id }, title && h("h2", title), content);
export const empty = (...words) => h("p.empty", words);
export const notice = (tone, ...words) => h(`p.notice.${tone}`, words);
export const badge = (tone, ...words) => h(`span.badge.${tone}`, words);
export const link = (href, ...words) => h("a", { href }, words);

/** Those that are given, with dots between. */
export const facts = (...items) =>
  h("p.footnote", items.filter(Boolean).map((item, index) => [index && " · ", item]));
