// Zoom and pan: the mapping between image pixels and stage pixels.

import {clamp} from './boxes.js';
import {getElement, setStyle} from './dom.js';

const MARGIN = 22;
const MAX_SCALE = 40;
const PIXELATED_SCALE = 5;
const stage = getElement('stage');
let imageSize = {width: 1, height: 1};

export const viewport = {scale: 1, x: 0, y: 0, isFitted: true, onChange() {}};

const getFitScale = () => Math.max(1e-3, Math.min(
  (stage.clientWidth - 2 * MARGIN) / imageSize.width,
  (stage.clientHeight - 2 * MARGIN) / imageSize.height));

function setTransform(scale, x, y, isFitted = false) {
  const width = imageSize.width * scale, height = imageSize.height * scale;
  // The image always covers the stage's center, so it cannot be panned out of view.
  const centerX = stage.clientWidth / 2, centerY = stage.clientHeight / 2;
  Object.assign(viewport,
    {scale, x: clamp(x, centerX - width, centerX), y: clamp(y, centerY - height, centerY), isFitted});
  for (const id of ['picture', 'boxes']) {
    setStyle(getElement(id),
      {left: `${viewport.x}px`, top: `${viewport.y}px`, width: `${width}px`, height: `${height}px`});
  }
  stage.classList.toggle('magnified', scale > PIXELATED_SCALE && !isFitted);
  getElement('zoom-level').textContent = `${Math.round(100 * scale)}%`;
  viewport.onChange();
}

export function fitImage(size = imageSize) {
  imageSize = size;
  const scale = getFitScale();
  setTransform(scale, (stage.clientWidth - size.width * scale) / 2,
    (stage.clientHeight - size.height * scale) / 2, true);
}

export const panBy = (dx, dy) => setTransform(viewport.scale, viewport.x + dx, viewport.y + dy);
export const toStagePoint = ([x, y]) => [viewport.x + x * viewport.scale, viewport.y + y * viewport.scale];

export const getCenterPoint = () => [
  (stage.clientWidth / 2 - viewport.x) / viewport.scale,
  (stage.clientHeight / 2 - viewport.y) / viewport.scale,
];

export function getEventPoint({clientX, clientY}) {
  const {left, top} = stage.getBoundingClientRect();
  return [(clientX - left - viewport.x) / viewport.scale, (clientY - top - viewport.y) / viewport.scale];
}

// Multiplies the scale by `factor`. The image pixel `point` stays where it is.
export function zoomBy(factor, point) {
  const fitScale = getFitScale(), scale = Math.min(viewport.scale * factor, MAX_SCALE);
  if (scale <= fitScale) return fitImage();
  const [x, y] = toStagePoint(point);
  setTransform(scale, x - point[0] * scale, y - point[1] * scale);
}

// Pans just enough to show the image pixel `point`.
export function revealPoint(point) {
  const [x, y] = toStagePoint(point);
  const dx = clamp(x, MARGIN, stage.clientWidth - MARGIN) - x;
  const dy = clamp(y, MARGIN, stage.clientHeight - MARGIN) - y;
  if (!viewport.isFitted) panBy(dx, dy);
}

new ResizeObserver(() => viewport.isFitted ? fitImage() : panBy(0, 0)).observe(stage);
