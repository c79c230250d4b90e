// Entry point: schedules rendering and polls the server.

import {sleep} from './api.js';
import {renderButtons} from './controls.js';
import {getElement} from './dom.js';
import {editor} from './editor.js';
import {renderPanels} from './panels.js';
import {createStatusHandler} from './retraining.js';
import {segmenter} from './segmenter.js';
import {renderStage} from './stage.js';
import {pollStatus, saving, subscribe} from './store.js';
import {viewport} from './viewport.js';

const POLL_MILLISECONDS = 1000;
let isRenderScheduled = false;
let pollError = '';

function renderPage() {
  isRenderScheduled = false;
  renderStage();
  renderPanels();
  renderButtons();
  const text = saving.error
    ? `Your edits are not saved yet (${saving.error}). Keep this tab open: saving is retried.`
    : pollError && `The server’s status is unavailable (${pollError}). Is wsod review running?`;
  Object.assign(getElement('connection-error'), {textContent: text, hidden: !text});
}

function scheduleRender() {
  if (!isRenderScheduled) queueMicrotask(renderPage);
  isRenderScheduled = true;
}

editor.onChange = viewport.onChange = scheduleRender;
subscribe('index', scheduleRender);
subscribe('saving', scheduleRender);
subscribe('image', image => image === editor.image && scheduleRender());

for (let isFirstPoll = true; ; isFirstPoll = false) {
  try {
    if (isFirstPoll || !document.hidden) {
      const handleRetrainingStatus = createStatusHandler();
      const status = await pollStatus();
      segmenter.status = status.segmenter;
      pollError = '';
      handleRetrainingStatus(status.retraining);
    }
  } catch (error) {
    pollError = error.message;
  }
  scheduleRender();
  await sleep(POLL_MILLISECONDS);
}
