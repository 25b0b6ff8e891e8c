// Builds elements and puts them on the page. A string only ever becomes a text node.

const SVG_TAGS = new Set(["svg", "g", "rect", "line", "text", "title"]);

/** `h("td.number", {title}, "7")`. The attributes are optional. Lists are flattened, and blanks left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes.filter(Boolean));
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** Changes only what differs, so that focus, scrolling, selections and tooltips outlive a refresh. */
export function show(parent, ...children) {
  patch(parent, h("div", children));
}

function patch(parent, wanted) {
  const children = [...wanted.childNodes];
  children.forEach((child, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(child);
    else if (old.nodeName !== child.nodeName) old.replaceWith(child);
    else if (old.isEqualNode(child)) return;
    else if (old.nodeType === Node.TEXT_NODE) old.data = child.data;
    else {
      for (const name of old.getAttributeNames()) if (!child.hasAttribute(name)) old.removeAttribute(name);
      for (const { name, value } of child.attributes) old.setAttribute(name, value);
      patch(old, child);
    }
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

/** A heading that starts with ">" is of a column of numbers. */
export function table(headings, rows) {
  const cell = (tag, column, content) => h(headings[column].startsWith(">") ? `${tag}.number` : tag, content);
  return h("div.scroll", h("table",
    h("thead", h("tr", headings.map((heading, column) => cell("th", column, heading.replace(">", ""))))),
    h("tbody", rows.map((row) => h("tr", row.map((content, column) => cell("td", column, content))))),
  ));
}

export const empty = (...words) => h("p.empty", words);
export const notice = (tone, ...words) => h(`p.notice.${tone}`, words);
export const badge = (tone, ...words) => h(`span.badge.${tone}`, words);
