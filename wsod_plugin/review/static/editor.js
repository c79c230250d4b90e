// The open image: its selection and the operations on its boxes.

import {loadPicture} from './api.js';
import {clamp, getBoxKey, moveBbox, normalizeBbox, resizeBbox, subtractBoxes} from './boxes.js';
import {getElement} from './dom.js';
import {commitEdit} from './history.js';
import {dataset, loadState} from './store.js';
import {fitImage, getCenterPoint, revealPoint, viewport} from './viewport.js';

export const CLASS_KEY_COUNT = 9;
const MAX_CACHED_PICTURES = 4;
const STEP_PIXELS = 4;  // In stage pixels, so zooming in gives finer steps.
const pictures = new Map();

export const editor = {
  image: null,
  isReady: false,  // The picture and the boxes are displayed. Editing and accepting require it.
  message: '',
  selectedKey: null,
  activeLabel: null,  // The class of new boxes.
  classOrder: [],  // Its first CLASS_KEY_COUNT classes have number keys.
  preview: null,  // {box, replacedBox} during a drag.
  crosshair: null,  // [x, y] in add mode.
  firstCorner: null,  // [x, y] while a box is drawn with the keyboard.
  areBoxesHidden: false,
  onChange() {},
};

export function updateEditor(changes) {
  Object.assign(editor, changes);
  editor.onChange();
}

export const getBoxes = () => editor.isReady ? editor.image.state.boxes : [];
export const getSelectedBox = () => getBoxes().find(box => getBoxKey(box) === editor.selectedKey);
export const getBoxCenter = ({bbox: [x1, y1, x2, y2]}) => [(x1 + x2) / 2, (y1 + y2) / 2];

// Resolves to the image's picture once its state is loaded too. Recent pictures are cached.
export async function preloadImage(image) {
  const picture = pictures.get(image) ?? loadPicture(image, 'full');
  pictures.delete(image);
  pictures.set(image, picture);
  if (pictures.size > MAX_CACHED_PICTURES) pictures.delete(pictures.keys().next().value);
  picture.catch(() => pictures.delete(image));
  return (await Promise.all([picture, loadState(image)]))[0];
}

export async function displayImage(image) {
  getElement('picture').replaceChildren();
  updateEditor({
    image, isReady: false, message: image ? '' : 'No image matches the filters.', selectedKey: null,
    preview: null, crosshair: null, firstCorner: null, areBoxesHidden: false,
  });
  if (!image) return;
  try {
    const picture = await preloadImage(image);
    if (editor.image !== image) return;
    getElement('picture').replaceChildren(picture);
    fitImage(image);
    const {classes} = dataset;
    const classOrder = classes.length > CLASS_KEY_COUNT
      ? [...new Set([...image.labels, ...classes])] : classes;
    const activeLabel = image.labels.includes(editor.activeLabel)
      ? editor.activeLabel : image.labels[0] ?? editor.activeLabel ?? classes[0];
    updateEditor({isReady: true, classOrder, activeLabel});
  } catch (error) {
    if (editor.image === image) updateEditor({message: error.message});
  }
}

export function selectBox(box) {
  updateEditor({selectedKey: box ? getBoxKey(box) : null, activeLabel: box?.label ?? editor.activeLabel});
}

export function selectAdjacentBox(offset) {
  const boxes = getBoxes(), index = boxes.indexOf(getSelectedBox());
  const box = boxes.at(index < 0 ? Math.min(offset, 0) : (index + offset) % boxes.length);
  exitAddMode();
  selectBox(box);
  revealPoint(getBoxCenter(box));
}

// Replaces `oldBox` by `newBox` and selects it. A null `oldBox` adds, and a null `newBox` deletes.
export function replaceBox(oldBox, newBox, undoGroup) {
  const {image} = editor;
  const oldIndex = oldBox ? getBoxes().findIndex(box => getBoxKey(box) === getBoxKey(oldBox)) : -1;
  const boxes = subtractBoxes(getBoxes(), [oldBox, newBox].filter(Boolean));
  if (newBox) boxes.splice(oldIndex < 0 ? boxes.length : oldIndex, 0, newBox);
  Object.assign(editor, {preview: null, areBoxesHidden: false, selectedKey: newBox && getBoxKey(newBox)});
  if (!oldBox || !newBox || getBoxKey(oldBox) !== getBoxKey(newBox)) {
    const status = image.state.status === 'accepted' ? 'accepted' : 'draft';
    commitEdit(image, {status, boxes}, undoGroup);
  }
  editor.onChange();
}

export function addBox(bbox, label = editor.activeLabel) {
  exitAddMode();
  replaceBox(null, {bbox: normalizeBbox(bbox, editor.image), label});
}

// Sets the class of new boxes, and of the selected box.
export function applyLabel(label) {
  const box = getSelectedBox();
  updateEditor({activeLabel: label});
  if (box) replaceBox(box, {bbox: box.bbox, label});
}

export const setImageStatus = status => commitEdit(editor.image, {status, boxes: getBoxes()});

// Moves the selected box, or its bottom right corner, by one step in the direction x, y.
export function nudgeSelectedBox([x, y], isResize) {
  const box = getSelectedBox(), step = STEP_PIXELS / viewport.scale;
  const bbox = isResize ? resizeBbox(box.bbox, 'se', x * step, y * step, editor.image)
    : moveBbox(box.bbox, x * step, y * step, editor.image);
  replaceBox(box, {bbox, label: box.label}, 'nudge');
}

export function setCrosshair([x, y]) {
  const {width, height} = editor.image;
  updateEditor({crosshair: [clamp(x, 0, width), clamp(y, 0, height)], selectedKey: null});
}

export function moveCrosshair([x, y], stepCount) {
  const distance = stepCount * STEP_PIXELS / viewport.scale;
  setCrosshair([editor.crosshair[0] + x * distance, editor.crosshair[1] + y * distance]);
  revealPoint(editor.crosshair);
}

export const exitAddMode = () => updateEditor({crosshair: null, firstCorner: null});
export const toggleAddMode = () => editor.crosshair ? exitAddMode() : setCrosshair(getCenterPoint());

export function setCorner() {
  if (editor.firstCorner) addBox([...editor.firstCorner, ...editor.crosshair]);
  else updateEditor({firstCorner: editor.crosshair});
}
