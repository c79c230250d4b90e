// The client's copy of the data set, and its synchronization with the server.
//
// An image has the fields of /api/index and, once loaded, three states of {status, boxes}: `state`
// as displayed, `savedState` as last seen on the server, and `original` from the model. An edit is
// applied at once and saved in the background. States are never mutated.

import {requestJson, sleep} from './api.js';
import {areStatesEqual} from './boxes.js';
import {showMessage, showToast} from './dom.js';

const RETRY_MILLISECONDS = 1000;

export const dataset = {name: '', classes: [], images: [], imagesById: new Map(), revisions: {}};
export const saving = {pendingImages: new Set(), error: ''};

const events = new EventTarget();
const statusCounts = {unreviewed: 0, draft: 0, accepted: 0};
let classIndices = new Map();
// A logical clock. A response is stale if its image was edited or saved after the request began.
let clock = 0;
let indexGeneration = 0;

// Events: 'index' (detail: whether the results changed), 'image' (detail: the image) and 'saving'.
export const subscribe = (type, listener) => events.addEventListener(type, e => listener(e.detail));
const publish = (type, detail) => events.dispatchEvent(new CustomEvent(type, {detail}));

export const getLabelColor = label =>
  classIndices.has(label) ? `hsl(${130 + classIndices.get(label) * 137.5} 100% 72%)` : 'silver';

export const countImages = status => statusCounts[status];

const hasChangedSince = (image, time) => image.changeTime > time || saving.pendingImages.has(image);

function setState(image, state) {
  statusCounts[image.status] -= 1;
  statusCounts[state.status] += 1;
  Object.assign(image, {state, status: state.status, labels: state.boxes.map(box => box.label)});
  publish('image', image);
}

export async function loadIndex() {
  const startTime = clock;
  const {images, ...index} = await requestJson('GET', 'index');
  const hasNewResults = index.revisions.results !== dataset.revisions.results;
  dataset.images = images.map(summary => {
    const image = dataset.imagesById.get(summary.id) ?? {changeTime: 0};
    return hasChangedSince(image, startTime) ? image : Object.assign(image, summary);
  });
  Object.assign(dataset, index, {imagesById: new Map(dataset.images.map(image => [image.id, image]))});
  classIndices = new Map(dataset.classes.map((name, label) => [name, label]));
  for (const status in statusCounts) statusCounts[status] = 0;
  for (const {status} of dataset.images) statusCounts[status] += 1;
  indexGeneration += 1;
  publish('index', hasNewResults);
}

// Loads the image's states, unless they were loaded after the latest index.
export async function loadState(image) {
  if (image.generation === indexGeneration) return;
  const startTime = clock, generation = indexGeneration;
  const {state, original} = await requestJson('GET', `images/${image.id}`);
  if (hasChangedSince(image, startTime) || image.generation >= generation) return;
  Object.assign(image, {savedState: state, original, generation});
  setState(image, state);
}

// Returns the server's status. Reloads the index if another tab or retraining has changed it.
export async function pollStatus() {
  const startTime = clock;
  const status = await requestJson('GET', 'status');
  const isIdle = clock === startTime && !saving.pendingImages.size;
  if (status.revisions.results !== dataset.revisions.results
      || (isIdle && status.revisions.corrections !== dataset.revisions.corrections)) {
    await loadIndex();
  }
  return status;
}

export function saveState(image, state) {
  const isLoopRunning = saving.pendingImages.size > 0;
  image.changeTime = ++clock;
  saving.pendingImages.add(image);
  setState(image, state);
  if (!isLoopRunning) savePendingImages();
  publish('saving');
}

export async function waitUntilSaved() {
  while (saving.pendingImages.size) await sleep(20);
}

async function savePendingImages() {
  while (saving.pendingImages.size) {
    const [image] = saving.pendingImages;
    try {
      await saveImage(image);
      saving.error = '';
    } catch (error) {
      if (error.status === 400 || error.status === 413) {  // Repeating an invalid edit cannot succeed.
        saving.pendingImages.delete(image);
        setState(image, image.savedState);
        showMessage(`The edit of ${image.name} was rejected`, error.message);
      } else {
        saving.error = error.message;
        publish('saving');
        await sleep(RETRY_MILLISECONDS);
        saving.pendingImages.delete(image);  // Requeue it, so that it does not block the others.
        saving.pendingImages.add(image);
      }
    }
    publish('saving');
  }
}

async function saveImage(image) {
  const edited = image.state;
  const response = await requestJson('PUT', `images/${image.id}`, {base: image.savedState, edited});
  if (response.previous_revision === dataset.revisions.corrections) {
    dataset.revisions.corrections = response.revision;
  }
  Object.assign(image, {changeTime: ++clock, savedState: edited, original: response.original});
  if (image.state !== edited) return;  // Edited again meanwhile: the next request sends the rest.
  saving.pendingImages.delete(image);
  image.savedState = response.state;
  setState(image, response.state);
  if (edited.status !== 'unreviewed' && !areStatesEqual(edited, response.state)) {
    showToast(`${image.name} was also edited in another tab. Both edits were kept: check it again.`);
  }
}

addEventListener('beforeunload', event => {
  if (saving.pendingImages.size) event.preventDefault();
});
