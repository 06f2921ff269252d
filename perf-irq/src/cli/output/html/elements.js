"use strict";

/** @typedef {Node | string | false} Child */

const LINE = 18;

/**
 * Strings become text nodes, so nothing from outside is ever read as markup.
 * @param {string} tag  a name, and classes after dots
 * @param {...Child} children
 * @returns {HTMLElement}
 */
function make(tag, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  element.append(...children.filter((child) => child !== false));
  return element;
}

/** @type {(element: HTMLElement, style: Record<string, string>) => HTMLElement} */
const styled = (element, style) => (Object.assign(element.style, style), element);
/** @type {(label: string, onclick: () => void) => HTMLElement} */
const button = (label, onclick) => Object.assign(make("button", label), { onclick });
/** @type {(placeholder: string, oninput: () => void) => HTMLInputElement} */
const searchBox = (placeholder, oninput) => Object.assign(make("input"), { type: "search", placeholder, ariaLabel: placeholder, oninput });
/** @type {() => HTMLElement} */
const readoutLine = () => Object.assign(make("p.readout"), { ariaLive: "polite" });
/** @type {(share: number) => string} */
const percent = (share) => `${100 * share}%`;
/** @type {(marks: [number, string][]) => HTMLElement} */
const axis = (marks) => make("div.axis", ...marks.map(([share, text]) => styled(make("span", text), { left: percent(share) })));

/**
 * A sentence of ours, with what stands between backticks set as code.
 * @type {(text: string) => Child[]}
 */
const prose = (text) => text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? make("code", part) : part));

/**
 * Text as filters compare it, so that `softirq:NET_RX` and `softirq net_rx` are alike.
 * @type {(text: string) => string}
 */
const searchable = (text) => text.toLowerCase().replace(/[\s:]+/g, " ").trim();

/**
 * Takes only the keys that are named. The browser keeps all others, and its shortcuts.
 * @type {(element: HTMLElement, actions: Record<string, () => void>) => void}
 */
function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    if (event.altKey || event.ctrlKey || event.metaKey || !Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key]();
  });
}

/**
 * Makes a picture one Tab stop, and returns the line that names its keys.
 * @type {(element: HTMLElement, help: string, actions: Record<string, () => void>) => HTMLElement}
 */
function steerable(element, help, actions) {
  Object.assign(element, { tabIndex: 0, role: "application", ariaLabel: help }).classList.add("picture");
  onKeys(element, actions);
  return make("p.help", help);
}

/**
 * Calls `draw` once the element is laid out, and whenever its width changes.
 * @type {(element: HTMLElement, draw: () => void) => void}
 */
function onWidth(element, draw) {
  let width = 0;
  const check = () => {
    if (element.offsetWidth === width) return;
    width = element.offsetWidth;
    draw();
  };
  addEventListener("DOMContentLoaded", check);
  addEventListener("resize", check);
}

