// Every command, with its keys and its description. Buttons refer to them by name.
//
// `keys` are lowercase KeyboardEvent.key values, and `caps` their displayed form. Of the commands
// that share a key, the first enabled one runs. `isSummary` lists a command in the sidebar.

import {getElement} from './dom.js';
import {
  CLASS_KEY_COUNT, applyLabel, editor, exitAddMode, getBoxCenter, getBoxes, getSelectedBox,
  moveCrosshair, nudgeSelectedBox, replaceBox, selectAdjacentBox, selectBox, setCorner,
  setImageStatus, toggleAddMode, updateEditor,
} from './editor.js';
import {grid} from './grid.js';
import {commitEdit, redoEdit, redoStack, undoEdit, undoStack} from './history.js';
import {acceptAndOpenNext, isGridMode, openByOffset, openImage, setGridMode} from './navigation.js';
import {isRetraining, showRetrainingDialog} from './retraining.js';
import {
  addBoxAtPoint, cancelClicks, getPendingClick, hasOtherCandidates, useNextCandidate,
} from './segmenter.js';
import {cancelGesture} from './stage.js';
import {fitImage, getCenterPoint, panBy, zoomBy} from './viewport.js';

const DIRECTIONS = {
  arrowleft: [-1, 0], arrowright: [1, 0], arrowup: [0, -1], arrowdown: [0, 1],
  j: [-1, 0], l: [1, 0], i: [0, -1], k: [0, 1],
};
const ARROWS = ['arrowleft', 'arrowright', 'arrowup', 'arrowdown'];
const PAN_PIXELS = 80;
const ZOOM_FACTOR = 1.4;
const FAST_STEP_COUNT = 10;

const canEdit = () => editor.isReady && !isGridMode();
const hasSelection = () => canEdit() && Boolean(getSelectedBox());
const isAdding = () => canEdit() && Boolean(editor.crosshair);
const getZoomPoint = () =>
  editor.crosshair ?? (hasSelection() ? getBoxCenter(getSelectedBox()) : getCenterPoint());

export const commands = {
  accept: {
    keys: ['enter'], caps: ['Enter'], description: 'Accept the image and open the next',
    // A pending click would add its box after the image was accepted as complete.
    isEnabled: () => canEdit() && !getPendingClick(), run: acceptAndOpenNext,
  },
  reopen: {
    keys: ['u'], description: 'Make an accepted image a draft',
    isEnabled: () => canEdit() && editor.image.status === 'accepted',
    run: () => setImageStatus('draft'),
  },
  selectBox: {
    keys: ['w', 's'], description: 'Previous or next box', isSummary: true, repeats: true,
    isEnabled: () => canEdit() && getBoxes().length > 0,
    run: key => selectAdjacentBox(key === 'w' ? -1 : 1),
  },
  deleteBox: {
    keys: ['x', 'delete', 'backspace'], caps: ['X', 'Del'], description: 'Delete the selected box',
    isEnabled: hasSelection, run: () => replaceBox(getSelectedBox(), null),
  },
  moveBox: {
    keys: ARROWS, caps: ['Arrows'], description: 'Move the selected box', isSummary: true,
    repeats: true, isEnabled: hasSelection,
    run: (key, event) => nudgeSelectedBox(DIRECTIONS[key], event.shiftKey),
  },
  resizeBox: {caps: ['Shift', 'Arrows'], description: 'Resize it', isSummary: true},
  applyLabel: {
    keys: Array.from({length: CLASS_KEY_COUNT}, (_, index) => `${index + 1}`), caps: ['1–9'],
    description: 'Set its class', isSummary: true, isEnabled: canEdit,
    run: key => applyLabel(editor.classOrder[key - 1] ?? editor.activeLabel),
  },
  findClass: {
    keys: ['c'], description: 'Find a class by name', isEnabled: canEdit,
    run: () => getElement('class-search').focus(),
  },
  toggleAddMode: {
    keys: ['n'], description: 'Add a box with the crosshair', isEnabled: canEdit,
    isPressed: isAdding, run: toggleAddMode,
  },
  moveCrosshair: {
    keys: ARROWS, caps: ['Arrows'], description: 'Move the crosshair (faster with Shift)',
    repeats: true, isEnabled: isAdding,
    run: (key, event) => moveCrosshair(DIRECTIONS[key], event.shiftKey ? FAST_STEP_COUNT : 1),
  },
  setCorner: {
    keys: [' '], caps: ['Space'], description: 'Set a corner at the crosshair',
    isEnabled: isAdding, run: setCorner,
  },
  segmentObject: {
    keys: ['o'], description: 'Box the object at the crosshair',
    isEnabled: isAdding, run: () => addBoxAtPoint(editor.crosshair),
  },
  useNextCandidate: {
    keys: ['e'], description: 'Use the segmenter’s next box',
    isEnabled: () => canEdit() && hasOtherCandidates(), run: useNextCandidate,
  },
  deselect: {
    keys: ['escape'], caps: ['Esc'], description: 'Deselect, or cancel a new box', isEnabled: canEdit,
    run() {
      cancelGesture();
      cancelClicks();
      exitAddMode();
      selectBox(null);
    },
  },
  undo: {
    keys: ['z', 'ctrl+z'], caps: ['Z', 'Ctrl+Z'], description: 'Undo',
    isEnabled: () => undoStack.length > 0, run: () => openImage(undoEdit()),
  },
  redo: {
    keys: ['y', 'ctrl+y', 'ctrl+shift+z'], caps: ['Y', 'Ctrl+Y'], description: 'Redo',
    isEnabled: () => redoStack.length > 0, run: () => openImage(redoEdit()),
  },
  resetImage: {
    keys: ['b'], description: 'Reset to the model’s boxes',
    isEnabled: () => canEdit() && editor.image.status !== 'unreviewed',
    run: () => commitEdit(editor.image, editor.image.original),
  },
  moveInGrid: {
    keys: ARROWS, repeats: true, isEnabled: isGridMode,
    run: key => openByOffset(DIRECTIONS[key][0] + DIRECTIONS[key][1] * grid.columnCount),
  },
  leaveGrid: {keys: ['enter', 'escape'], isEnabled: isGridMode, run: () => setGridMode(false)},
  openPrevious: {
    keys: ['a', 'arrowleft'], caps: ['A'], description: 'Previous image', repeats: true,
    isEnabled: () => grid.images.length > 0, run: () => openByOffset(-1),
  },
  openNext: {
    keys: ['d', 'arrowright'], caps: ['D'], description: 'Next image, without accepting',
    repeats: true, isEnabled: () => grid.images.length > 0, run: () => openByOffset(1),
  },
  zoom: {
    keys: ['+', '=', '-'], caps: ['+', '−', 'Wheel'], description: 'Zoom', isSummary: true,
    repeats: true, isEnabled: canEdit,
    run: key => zoomBy(key === '-' ? 1 / ZOOM_FACTOR : ZOOM_FACTOR, getZoomPoint()),
  },
  fitImage: {keys: ['0'], description: 'Fit the image', isEnabled: canEdit, run: () => fitImage()},
  pan: {
    keys: ['i', 'j', 'k', 'l'], description: 'Pan (or right-drag)', isSummary: true, repeats: true,
    isEnabled: canEdit, run: key => panBy(...DIRECTIONS[key].map(value => -value * PAN_PIXELS)),
  },
  addInsideBox: {caps: ['Shift', 'Click'], description: 'Add a box inside another', isSummary: true},
  hideBoxes: {
    keys: ['h'], description: 'Hide or show the boxes', isEnabled: canEdit,
    run: () => updateEditor({areBoxesHidden: !editor.areBoxesHidden}),
  },
  toggleGrid: {
    keys: ['g'], description: 'Show or leave the grid', isPressed: isGridMode,
    run: () => setGridMode(!isGridMode()),
  },
  findImage: {
    keys: ['f'], description: 'Filter by file name', run: () => getElement('name-filter').select(),
  },
  retrain: {
    keys: ['r'], description: 'Retrain', isEnabled: () => !isRetraining(), run: showRetrainingDialog,
  },
  showHelp: {
    keys: ['?'], description: 'Show this list', run: () => getElement('help-dialog').showModal(),
  },
};
