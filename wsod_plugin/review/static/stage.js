// Rendering of the open image's boxes, and pointer input on them.

import {createBoxElement, getArea, getBoxKey, moveBbox, normalizeBbox, resizeBbox} from './boxes.js';
import {createElement, getElement, setStyle} from './dom.js';
import {
  addBox, editor, getBoxes, getSelectedBox, replaceBox, selectBox, setCrosshair, updateEditor,
} from './editor.js';
import {addBoxAtPoint, getPendingClick} from './segmenter.js';
import {getLabelColor} from './store.js';
import {getEventPoint, panBy, toStagePoint, viewport, zoomBy} from './viewport.js';

const DRAG_THRESHOLD_PIXELS = 4;
const CAPTION_HEIGHT = 18;
const HANDLE_POSITIONS = {
  n: [50, 0], e: [100, 50], s: [50, 100], w: [0, 50],
  nw: [0, 0], ne: [100, 0], se: [100, 100], sw: [0, 100],
};
const stage = getElement('stage');
let gesture = null;

function createHandle([edges, [left, top]]) {
  const handle = setStyle(createElement('div', {className: 'handle'}), {left: `${left}%`, top: `${top}%`});
  handle.dataset.edges = edges;
  return handle;
}

function renderMarker(id, point) {
  getElement(id).hidden = !point;
  if (!point) return;
  const [x, y] = toStagePoint(point);
  setStyle(getElement(id), {left: `${x}px`, top: `${y}px`});
}

export function renderStage() {
  const {image, preview, crosshair, firstCorner} = editor;
  const replacedKey = preview?.replacedBox && getBoxKey(preview.replacedBox);
  const boxes = getBoxes().filter(box => !editor.areBoxesHidden && getBoxKey(box) !== replacedKey);
  if (preview) boxes.push(preview.box);
  if (firstCorner) {
    boxes.push({bbox: normalizeBbox([...firstCorner, ...crosshair], image), label: editor.activeLabel});
  }
  const selectedBox = preview?.box ?? getSelectedBox();
  // Smaller boxes are on top, so that a box inside another receives pointer events.
  boxes.sort((first, second) => getArea(second) - getArea(first));
  getElement('boxes').replaceChildren(...boxes.map(box => {
    const isAtTop = toStagePoint(box.bbox)[1] < CAPTION_HEIGHT;
    const element = Object.assign(createBoxElement(box, image, getLabelColor(box.label), isAtTop), {box});
    if (box === selectedBox) {
      element.classList.add('selected');
      element.append(...Object.entries(HANDLE_POSITIONS).map(createHandle));
    }
    return element;
  }));
  stage.classList.toggle('adding', Boolean(crosshair));
  renderMarker('crosshair', crosshair);
  renderMarker('click-marker', getPendingClick()?.point);
  getElement('stage-message').textContent = editor.message;
}

export function cancelGesture() {
  gesture = null;
  updateEditor({preview: null});
}

function getDraggedBox(event) {
  const {box, edges, start} = gesture, end = getEventPoint(event), {image} = editor;
  if (!box) return {bbox: normalizeBbox([...start, ...end], image), label: editor.activeLabel};
  const dx = end[0] - start[0], dy = end[1] - start[1];
  const bbox = edges ? resizeBbox(box.bbox, edges, dx, dy, image) : moveBbox(box.bbox, dx, dy, image);
  return {bbox, label: box.label};
}

stage.addEventListener('pointerdown', event => {
  if (!editor.isReady || !event.isPrimary) return;
  const isPan = event.button !== 0 || event.altKey;
  const box = isPan || event.shiftKey ? null : event.target.closest('.box')?.box;
  const {edges} = event.target.dataset;
  gesture = {image: editor.image, start: getEventPoint(event), isPan, box, edges, isDrag: false};
  stage.setPointerCapture(event.pointerId);
  if (box) selectBox(box);
});

stage.addEventListener('pointermove', event => {
  if (!editor.isReady) return;
  const point = getEventPoint(event);
  if (editor.crosshair) setCrosshair(point);
  if (gesture?.image !== editor.image) return;
  const [dx, dy] = point.map((value, axis) => (value - gesture.start[axis]) * viewport.scale);
  gesture.isDrag ||= Math.hypot(dx, dy) >= DRAG_THRESHOLD_PIXELS;
  if (gesture.isPan) panBy(dx, dy);
  else if (gesture.isDrag) updateEditor({preview: {box: getDraggedBox(event), replacedBox: gesture.box}});
});

stage.addEventListener('pointerup', event => {
  if (editor.isReady && gesture?.image === editor.image && !gesture.isPan) {
    const {box, isDrag, start: [x, y]} = gesture, draggedBox = getDraggedBox(event);
    const [x1, y1, x2, y2] = draggedBox.bbox;
    if (box) {
      if (isDrag) replaceBox(box, draggedBox);
    } else if (isDrag) {
      if (Math.min(x2 - x1, y2 - y1) * viewport.scale >= DRAG_THRESHOLD_PIXELS) addBox(draggedBox.bbox);
    } else if (x >= 0 && y >= 0 && x <= editor.image.width && y <= editor.image.height) {
      addBoxAtPoint([x, y]);
    } else {
      selectBox(null);
    }
  }
  cancelGesture();
});

stage.addEventListener('pointercancel', cancelGesture);
stage.addEventListener('contextmenu', event => event.preventDefault());
stage.addEventListener('wheel', event => {
  event.preventDefault();
  // A touchpad pinch arrives as small wheel deltas with ctrlKey set.
  const pixels = event.deltaY * (event.deltaMode === WheelEvent.DOM_DELTA_PIXEL ? 1 : 30);
  const exponent = Math.max(-0.5, Math.min(0.5, -pixels * (event.ctrlKey ? 0.01 : 0.002)));
  if (editor.isReady) zoomBy(Math.exp(exponent), getEventPoint(event));
}, {passive: false});
