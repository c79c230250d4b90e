// DOM helpers. All text is assigned through textContent, so user data is never parsed as HTML.

const TOAST_MILLISECONDS = 5000;
let toastTimer;

export const getElement = id => document.getElementById(id);

export function setStyle(element, style) {
  for (const [name, value] of Object.entries(style)) element.style.setProperty(name, value);
  return element;
}

export function createElement(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

export const formatNumber = new Intl.NumberFormat('en').format;
export const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? '' : 's'}`;

export function showToast(text) {
  const toast = Object.assign(getElement('toast'), {textContent: text, hidden: false});
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => { toast.hidden = true; }, TOAST_MILLISECONDS);
}

export function showMessage(title, text) {
  getElement('message-title').textContent = title;
  getElement('message-text').textContent = text;
  getElement('message-dialog').showModal();
}
