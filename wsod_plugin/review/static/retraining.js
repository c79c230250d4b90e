// The Retrain dialog and the progress of the job.

import {requestJson} from './api.js';
import {formatCount, getElement, showMessage, showToast} from './dom.js';
import {editor} from './editor.js';
import {showDrafts} from './navigation.js';
import {countImages, waitUntilSaved} from './store.js';

let currentState = 'idle';
let requestCount = 0;

export const isRetraining = () => currentState === 'running';

function renderStatus({state, stage, fraction, warnings, error}) {
  if (isRetraining() && state === 'failed') showMessage('Retraining failed', error);
  if (isRetraining() && state === 'finished') {
    const text = 'The unreviewed images and the exports are updated.';
    if (warnings.length) showMessage('Retraining finished', [text, ...warnings].join('\n\n'));
    else showToast(`Retraining finished. ${text}`);
  }
  currentState = state;
  getElement('retraining').hidden = !isRetraining();
  getElement('retraining-stage').textContent = stage ?? '';
  getElement('retraining-progress').value = fraction ?? 0;
  editor.onChange();
}

// Returns a callback for a polled status. It ignores the status if a job was started or cancelled
// after this call, because the status may then be out of date.
export function createStatusHandler() {
  const startCount = requestCount;
  return status => startCount === requestCount && renderStatus(status);
}

async function sendRequest(method) {
  try {
    await waitUntilSaved();
    const status = await requestJson(method, 'retraining');
    requestCount += 1;
    renderStatus(status);
  } catch (error) {
    showMessage('Retraining failed', error.message);
  }
}

export function showRetrainingDialog() {
  const acceptedCount = countImages('accepted'), draftCount = countImages('draft');
  getElement('retraining-summary').textContent = acceptedCount
    ? `Train again with the boxes of ${formatCount(acceptedCount, 'accepted image')}, then update `
      + 'the unreviewed images and the exports. You can keep editing meanwhile.'
    : 'Retraining uses accepted images only. Accept at least one.';
  getElement('retraining-drafts').textContent = `Not used or exported: ${formatCount(draftCount, 'draft')}. `
    + 'A draft is an edited image that is not accepted yet. Its edits are kept.';
  getElement('retraining-drafts').hidden = getElement('show-drafts').hidden = !draftCount;
  getElement('start-retraining').disabled = !acceptedCount;
  getElement('retraining-dialog').showModal();
}

getElement('start-retraining').addEventListener('click', () => sendRequest('POST'));
getElement('cancel-retraining').addEventListener('click', () => sendRequest('DELETE'));
getElement('show-drafts').addEventListener('click', showDrafts);
