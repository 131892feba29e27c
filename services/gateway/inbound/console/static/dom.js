// Building elements. A string only ever becomes a text node, and the page's policy forbids any other way.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (value != null && value !== false) element.setAttribute(name, value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child != null && child !== false);

/** `h("p.muted", {title}, "text")` */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  return fill(document.createElement(tag), { class: classes.join(" ") || null, ...attributes }, children);
}

export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Replaces what `element` holds. The keyboard's place survives a refresh. */
export function show(element, ...children) {
  const identity = (each) => each.getAttribute("href") ?? each.textContent;
  const stops = (name) => [...element.querySelectorAll("a, button")].filter((each) => identity(each) === name);
  const name = element.contains(document.activeElement) ? identity(document.activeElement) : null;
  const place = name === null ? -1 : stops(name).indexOf(document.activeElement);
  element.replaceChildren(...present(children));
  if (place >= 0) stops(name)[place]?.focus({ preventScroll: true });
}

export function href(view, id, query = {}) {
  const search = String(new URLSearchParams(query));
  return `#/${view}${id == null ? "" : `/${encodeURIComponent(id)}`}${search && `?${search}`}`;
}

/** Puts a filter in the address, so that a link brings it back. */
export function remember(query, name, value) {
  if (value) query.set(name, value);
  else query.delete(name);
  history.replaceState(null, "", `${location.hash.split("?")[0] || "#/"}${query.size ? `?${query}` : ""}`);
}
