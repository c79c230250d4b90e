// Undo and redo, across images.

import {areStatesEqual, subtractBoxes} from './boxes.js';
import {saveState} from './store.js';

const GROUP_MILLISECONDS = 1000;

export const undoStack = [], redoStack = [];

// Saves `after` as one undo step. Consecutive edits with the same `group` share a step.
export function commitEdit(image, after, group) {
  if (areStatesEqual(image.state, after)) return;
  const previous = undoStack.at(-1), time = performance.now();
  if (group && previous?.group === group && previous.image === image
      && areStatesEqual(previous.after, image.state) && time - previous.time < GROUP_MILLISECONDS) {
    Object.assign(previous, {after, time});
  } else {
    undoStack.push({image, before: image.state, after, group, time});
  }
  redoStack.length = 0;
  saveState(image, after);
}

// Moves the latest step from `source` to `target` and inverts it. Returns the step's image.
function revertStep(source, target) {
  const {image, before, after} = source.pop(), current = image.state;
  let reverted = before;
  if (!areStatesEqual(current, after)) {
    // Another tab has edited the image since. Revert only this step's boxes.
    const kept = subtractBoxes(current.boxes, subtractBoxes(after.boxes, before.boxes));
    const restored = subtractBoxes(subtractBoxes(before.boxes, after.boxes), kept);
    const isAccepted = current.status === 'accepted'
      && (before.status === 'accepted' || after.status !== 'accepted');
    reverted = {status: isAccepted ? 'accepted' : 'draft', boxes: [...kept, ...restored]};
  }
  target.push({image, before: current, after: reverted});
  saveState(image, reverted);
  return image;
}

export const undoEdit = () => revertStep(undoStack, redoStack);
export const redoEdit = () => revertStep(redoStack, undoStack);
