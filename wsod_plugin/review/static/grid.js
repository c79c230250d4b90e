// The virtualized grid. It is one column beside the editor, or fills the page in grid mode.

import {loadPicture} from './api.js';
import {createBoxElement} from './boxes.js';
import {createElement, getElement, setStyle} from './dom.js';
import {getLabelColor, loadState, subscribe} from './store.js';

const MIN_CELL_WIDTH = 220;
const CELL_ASPECT = 0.8;
const OVERSCAN_ROWS = 1;
// Browsers open six connections per host. The other three stay free for edits and the open image.
const MAX_CONCURRENT_LOADS = 3;
const scroller = getElement('grid'), container = getElement('grid-cells');
const cells = new Map();  // By image, for the rows in view only.
let loadCount = 0;

export const grid = {images: [], currentImage: null, columnCount: 1, onClick() {}};

function measureCells() {
  grid.columnCount = Math.max(1, Math.floor(scroller.clientWidth / MIN_CELL_WIDTH));
  const width = scroller.clientWidth / grid.columnCount, height = Math.round(width * CELL_ASPECT) || 1;
  container.style.height = `${Math.ceil(grid.images.length / grid.columnCount) * height}px`;
  return {width, height};
}

function createCell(image) {
  const thumbnail = setStyle(createElement('div', {className: 'thumbnail'}),
    {'--aspect': image.width / image.height});
  const badge = createElement('span', {className: 'badge'});
  const element = createElement('div',
    {className: 'cell', title: image.name, onclick: () => grid.onClick(image)},
    createElement('div', {className: 'frame'}, thumbnail), badge,
    createElement('span', {className: 'name'}, image.name));
  container.append(element);
  cells.set(image, {element, thumbnail, badge, picture: null, needsLoad: true});
  renderCell(image);
}

function renderCell(image) {
  if (!cells.has(image)) return;
  const {element, thumbnail, badge, picture} = cells.get(image);
  element.dataset.status = badge.textContent = image.status;
  if (!picture) return;
  thumbnail.replaceChildren(picture,
    ...image.state.boxes.map(box => createBoxElement(box, image, getLabelColor(box.label), true)));
}

async function loadCell(image, cell) {
  try {
    await loadState(image);
    cell.picture ??= await loadPicture(image, 'thumbnail');
    renderCell(image);
  } catch (error) {
    cell.element.title = error.message;
    cell.thumbnail.textContent = 'Not available';
  }
}

function loadPendingCells() {
  for (const [image, cell] of cells) {
    if (loadCount >= MAX_CONCURRENT_LOADS) return;
    if (!cell.needsLoad) continue;
    cell.needsLoad = false;
    loadCount += 1;
    loadCell(image, cell).then(() => {
      loadCount -= 1;
      loadPendingCells();
    });
  }
}

function renderGrid() {
  const {width, height} = measureCells(), {columnCount} = grid;
  const firstRow = Math.max(0, Math.floor(scroller.scrollTop / height) - OVERSCAN_ROWS);
  const endRow = Math.ceil((scroller.scrollTop + scroller.clientHeight) / height) + OVERSCAN_ROWS;
  const images = scroller.clientWidth
    ? grid.images.slice(firstRow * columnCount, endRow * columnCount) : [];
  for (const [image, cell] of cells) {
    if (images.includes(image)) continue;
    cell.element.remove();
    cells.delete(image);
  }
  images.forEach((image, index) => {
    if (!cells.has(image)) createCell(image);
    setStyle(cells.get(image).element, {
      left: `${index % columnCount * width}px`,
      top: `${(firstRow + Math.floor(index / columnCount)) * height}px`,
      width: `${width}px`,
      height: `${height}px`,
    }).setAttribute('aria-current', image === grid.currentImage);
  });
  loadPendingCells();
}

// Renders the grid, scrolled so that the current image is in view.
export function revealCurrentImage() {
  const {height} = measureCells();
  const top = Math.floor(grid.images.indexOf(grid.currentImage) / grid.columnCount) * height;
  const bottom = top + 2 * height;  // Includes the next row.
  scroller.scrollTop = Math.min(top, Math.max(scroller.scrollTop, bottom - scroller.clientHeight));
  renderGrid();
}

scroller.addEventListener('scroll', renderGrid);
new ResizeObserver(revealCurrentImage).observe(scroller);
subscribe('image', renderCell);
subscribe('index', () => {
  for (const cell of cells.values()) cell.needsLoad = true;
  loadPendingCells();
});
