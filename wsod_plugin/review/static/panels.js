// The header, the toolbars and the sidebar.

import {createElement, formatCount, formatNumber, getElement, setStyle} from './dom.js';
import {CLASS_KEY_COUNT, applyLabel, editor, getBoxes, getSelectedBox, selectBox} from './editor.js';
import {getPendingClick, hasOtherCandidates, segmenter} from './segmenter.js';
import {countImages, dataset, getLabelColor, saving} from './store.js';

const MAX_LISTED_CLASSES = 100;
const classSearch = getElement('class-search');
const renderedRows = new Map();

// Rows are {label, detail, isActive}. An unchanged list is left alone, to keep its focus and scroll.
function renderList(id, rows, detailTag, handleClick) {
  const list = getElement(id), signature = JSON.stringify(rows);
  if (renderedRows.get(id) === signature) return;
  renderedRows.set(id, signature);
  list.replaceChildren(...rows.map(({label, detail, isActive}, index) => setStyle(
    createElement('button', {title: label, ariaPressed: isActive, onclick: () => handleClick(index)},
      createElement('span', {className: 'swatch'}),
      createElement('span', {className: 'name'}, label),
      detail && createElement(detailTag, {className: 'muted'}, detail)),
    {'--color': getLabelColor(label)})));
  list.querySelector('[aria-pressed="true"]')?.scrollIntoView({block: 'nearest'});
}

// Returns the classes that contain the search text: an exact match first, then prefix matches.
function findClasses() {
  const query = classSearch.value.trim().toLowerCase();
  if (!query) return editor.classOrder.slice(0, MAX_LISTED_CLASSES);
  const getRank = name => (name.toLowerCase() === query) + name.toLowerCase().startsWith(query);
  return editor.classOrder.filter(name => name.toLowerCase().includes(query))
    .sort((first, second) => getRank(second) - getRank(first)).slice(0, MAX_LISTED_CLASSES);
}

function chooseClass(index) {
  const label = findClasses()[index];
  classSearch.value = '';
  applyLabel(label ?? editor.activeLabel);
}

function renderClassList() {
  const keyedClasses = editor.classOrder.slice(0, CLASS_KEY_COUNT);
  const rows = findClasses().map((label, index) => ({
    label,
    detail: `${keyedClasses.indexOf(label) + 1 || ''}`,
    isActive: classSearch.value ? index === 0 : label === editor.activeLabel,
  }));
  renderList('class-list', rows, 'kbd', chooseClass);
}

function getHint() {
  const canClick = segmenter.status.state !== 'unavailable';
  if (!editor.isReady) return '';
  if (getPendingClick()) return 'Waiting for the segmenter. Esc cancels.';
  if (editor.firstCorner) return 'Move to the opposite corner and press Space.';
  if (editor.crosshair) {
    return `Arrows move the crosshair. Space sets a corner${canClick ? ', O boxes the object' : ''}.`;
  }
  if (hasOtherCandidates()) return 'Wrong extent? E gives the segmenter’s next box.';
  if (editor.image.status === 'draft') return 'Accept the image once every object has its box.';
  return canClick ? 'Click a missed object, or drag to draw its box.' : 'Drag to draw a box.';
}

export function renderPanels() {
  const {image} = editor, selectedBox = getSelectedBox();
  const acceptedCount = countImages('accepted'), draftCount = countImages('draft');
  const {state, error} = segmenter.status;
  const texts = {
    'directory-name': dataset.name,
    'review-count': `${formatNumber(acceptedCount)} of ${formatNumber(dataset.images.length)} accepted${
      draftCount ? `, ${formatCount(draftCount, 'draft')}` : ''}`,
    'save-status': saving.error ? 'Not saved' : saving.pendingImages.size ? 'Saving…' : 'Saved',
    'image-name': image?.name ?? '',
    'image-status': image?.status ?? '',
    'segmenter-status': state === 'ready' ? '' : `Segmenter ${state}${error ? `: ${error}` : '…'}`,
    hint: getHint(),
  };
  for (const [id, text] of Object.entries(texts)) {
    if (getElement(id).textContent !== text) getElement(id).textContent = text;
  }
  getElement('image-status').dataset.status = image?.status;
  Object.assign(getElement('review-progress'), {max: dataset.images.length || 1, value: acceptedCount});
  renderClassList();
  const rows = getBoxes().map(box =>
    ({label: box.label, detail: box.score?.toFixed(2) ?? '', isActive: box === selectedBox}));
  renderList('box-list', rows, 'span', index => selectBox(getBoxes()[index]));
}

classSearch.addEventListener('input', renderClassList);
classSearch.addEventListener('keydown', event => {
  if (event.key === 'Enter' && classSearch.value && !event.isComposing) chooseClass(0);
  if (event.key === 'Escape') {
    classSearch.value = '';
    renderClassList();
  }
});
