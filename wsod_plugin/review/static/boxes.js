// Box geometry and drawing. A box is {bbox: [x1, y1, x2, y2], label, score?} in image pixels.

import {createElement, setStyle} from './dom.js';

const MIN_SIDE = 1;

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const getBoxKey = box => `${box.bbox} ${box.label}`;
export const getArea = ({bbox: [x1, y1, x2, y2]}) => (x2 - x1) * (y2 - y1);

// Returns the boxes of `boxes` that `others` lacks.
export function subtractBoxes(boxes, others) {
  const keys = new Set(others.map(getBoxKey));
  return boxes.filter(box => !keys.has(getBoxKey(box)));
}

export const areStatesEqual = (first, second) => first.status === second.status
  && first.boxes.length === second.boxes.length && !subtractBoxes(first.boxes, second.boxes).length;

// Orders the corners, clips them to the image, enforces MIN_SIDE and rounds as the server does.
export function normalizeBbox([x1, y1, x2, y2], {width, height}) {
  const normalizeRange = (first, second, limit) => {
    const low = clamp(Math.min(first, second), 0, limit - MIN_SIDE);
    return [low, clamp(Math.max(first, second), low + MIN_SIDE, limit)];
  };
  const [left, right] = normalizeRange(x1, x2, width), [top, bottom] = normalizeRange(y1, y2, height);
  return [left, top, right, bottom].map(value => Math.round(value * 100) / 100);
}

// Translates by up to dx, dy. The box stops at the image's border and keeps its size.
export function moveBbox([x1, y1, x2, y2], dx, dy, image) {
  const x = clamp(dx, -x1, image.width - x2), y = clamp(dy, -y1, image.height - y2);
  return normalizeBbox([x1 + x, y1 + y, x2 + x, y2 + y], image);
}

// Moves the edges named in `edges`, a string of the compass points n, e, s and w.
export function resizeBbox(bbox, edges, dx, dy, image) {
  const offsets = [...'wnes'].map((edge, index) => edges.includes(edge) ? [dx, dy][index % 2] : 0);
  return normalizeBbox(bbox.map((value, index) => value + offsets[index]), image);
}

// Returns the box as an element that is positioned in percentages of the image.
export function createBoxElement(box, image, color, isCaptionInside) {
  const [x1, y1, x2, y2] = box.bbox;
  const caption = createElement('span', {className: isCaptionInside ? 'caption inside' : 'caption'},
    box.label);
  return setStyle(createElement('div', {className: 'box'}, caption), {
    left: `${100 * x1 / image.width}%`,
    top: `${100 * y1 / image.height}%`,
    width: `${100 * (x2 - x1) / image.width}%`,
    height: `${100 * (y2 - y1) / image.height}%`,
    '--color': color,
  });
}
