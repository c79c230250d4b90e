// Which images are listed, and which one is open.

import {clamp} from './boxes.js';
import {formatCount, formatNumber, getElement, showToast} from './dom.js';
import {displayImage, editor, preloadImage, setImageStatus} from './editor.js';
import {grid, revealCurrentImage} from './grid.js';
import {prepareImages} from './segmenter.js';
import {dataset, loadState, subscribe, waitUntilSaved} from './store.js';

const classFilter = getElement('class-filter');
const statusFilter = getElement('status-filter');
const nameFilter = getElement('name-filter');
// Fixed until the results change, so that accepting an image does not reorder the list.
let orderedImages = [];

export const isGridMode = () => document.body.classList.contains('grid-mode');

// Returns the first image after the current one that is not accepted, wrapping at the end.
function findNextPendingImage() {
  const {images, currentImage} = grid, start = images.indexOf(currentImage);
  const isPending = image => image.status !== 'accepted' && image !== currentImage;
  return images.find((image, index) => index > start && isPending(image)) ?? images.find(isPending);
}

export async function openImage(image) {
  grid.currentImage = image;
  revealCurrentImage();
  const position = formatNumber(grid.images.indexOf(image) + 1);
  getElement('grid-count').textContent = `${position} of ${formatCount(grid.images.length, 'image')}`;
  if (isGridMode() || (image === editor.image && editor.isReady)) return;
  await displayImage(image);
  if (editor.image !== image || !editor.isReady) return;
  await waitUntilSaved();  // Saving has priority over preloading.
  if (editor.image !== image) return;
  history.replaceState(null, '', `#${image.id}`);
  const nextImage = findNextPendingImage();
  prepareImages([image, nextImage].filter(Boolean));
  if (nextImage) preloadImage(nextImage).catch(console.warn);
}

export function openByOffset(offset) {
  const {images, currentImage} = grid;
  openImage(images[clamp(images.indexOf(currentImage) + offset, 0, images.length - 1)] ?? null);
}

export function acceptAndOpenNext() {
  setImageStatus('accepted');
  const nextImage = findNextPendingImage();
  if (nextImage) openImage(nextImage);
  else showToast('Every listed image is accepted.');
}

export function setGridMode(isEnabled, image = grid.currentImage) {
  document.body.classList.toggle('grid-mode', isEnabled);
  openImage(image);
  editor.onChange();
}

function filterImages() {
  const label = classFilter.value, status = statusFilter.value;
  const name = nameFilter.value.trim().toLowerCase();
  grid.images = orderedImages.filter(image => (!label || image.labels.includes(label))
    && (!status || image.status === status) && image.name.toLowerCase().includes(name));
}

function applyFilters() {
  filterImages();
  openImage(grid.images[0] ?? null);
}

export function showDrafts() {
  classFilter.value = nameFilter.value = '';
  statusFilter.value = 'draft';
  applyFilters();
}

function applyNewResults() {
  const {value} = classFilter;
  classFilter.length = 1;
  classFilter.append(...dataset.classes.map(name => new Option(name, name, false, name === value)));
  // After retraining, the open image stays open and the new order continues from it.
  const openedImage = dataset.imagesById.get(grid.currentImage?.id);
  orderedImages = openedImage ? [...new Set([openedImage, ...dataset.images])] : dataset.images;
  filterImages();
  grid.currentImage = null;
  openImage(openedImage ?? dataset.imagesById.get(location.hash.slice(1))
    ?? findNextPendingImage() ?? grid.images[0] ?? null);
}

subscribe('index', hasNewResults => {
  if (hasNewResults) applyNewResults();
  if (editor.isReady) loadState(editor.image).catch(console.warn);
  else if (editor.message) openImage(grid.currentImage);
});
grid.onClick = image => setGridMode(false, image);
for (const filter of [classFilter, statusFilter, nameFilter]) filter.addEventListener('input', applyFilters);
