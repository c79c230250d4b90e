// A box from a click.

import {requestJson, sleep} from './api.js';
import {getBoxKey, normalizeBbox} from './boxes.js';
import {showToast} from './dom.js';
import {addBox, editor, getSelectedBox, replaceBox, selectBox} from './editor.js';

const RETRY_MILLISECONDS = 500;
const PREPARE_DELAY_MILLISECONDS = 200;  // Images that are only paged through are not embedded.
const pendingClicks = new Set();
let prepareTimer;
let candidates = {image: null, bboxes: []};
let clickQueue = Promise.resolve();

export const segmenter = {status: {state: 'loading'}};

// Asks the server to embed `images` in the background. On failure, a click embeds its image.
export function prepareImages(images) {
  clearTimeout(prepareTimer);
  const body = {ids: images.map(image => image.id)};
  prepareTimer = setTimeout(
    () => requestJson('POST', 'prepare', body).catch(console.warn), PREPARE_DELAY_MILLISECONDS);
}

export const getPendingClick = () => [...pendingClicks].find(({image}) => image === editor.image);
export const cancelClicks = () => pendingClicks.clear();

// Clicks are processed in order. Those that are pending when their image is closed are dropped.
export function addBoxAtPoint(point) {
  const click = {image: editor.image, label: editor.activeLabel, point};
  pendingClicks.add(click);
  selectBox(null);
  clickQueue = clickQueue.then(async () => {
    await processClick(click).catch(error => showToast(`${error.message} (Drag to draw the box.)`));
    pendingClicks.delete(click);
    editor.onChange();
  });
}

async function processClick(click) {
  const {image, label, point: [x, y]} = click;
  const isOpen = () => editor.image === image && editor.isReady;
  let response;
  while (pendingClicks.has(click) && isOpen() && !response) {
    response = await requestJson('POST', `images/${image.id}/segment`, {x, y}).catch(error => {
      if (error.status !== 503) throw error;
      return sleep(RETRY_MILLISECONDS);
    });
  }
  if (!pendingClicks.has(click)) return;
  if (!isOpen()) return showToast(`${image.name} was closed before the click gave a box.`);
  if (!response.bboxes.length) throw new Error('The segmenter found no object there.');
  const bboxes = response.bboxes.map(bbox => normalizeBbox(bbox, image));
  candidates = {image, bboxes: [...new Map(bboxes.map(bbox => [`${bbox}`, bbox])).values()]};
  addBox(bboxes[0], label);
}

function getCandidateIndex() {
  const box = getSelectedBox();
  if (!box || candidates.image !== editor.image) return -1;
  return candidates.bboxes.findIndex(bbox => getBoxKey({bbox, label: box.label}) === getBoxKey(box));
}

// Whether the selected box comes from the latest click, and that click gave other boxes too.
export const hasOtherCandidates = () => getCandidateIndex() >= 0 && candidates.bboxes.length > 1;

export function useNextCandidate() {
  const box = getSelectedBox();
  const bbox = candidates.bboxes[(getCandidateIndex() + 1) % candidates.bboxes.length];
  replaceBox(box, {bbox, label: box.label});
}
