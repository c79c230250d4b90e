// Binds keys and buttons to the commands, and displays the keys.

import {commands} from './commands.js';
import {createElement, getElement} from './dom.js';

const buttons = [...document.querySelectorAll('[data-command]')];
let isUsingPointer = false;

const isEnabled = command => command.isEnabled?.() ?? true;
const createKeyCaps = command => (command.caps ?? command.keys.map(key => key.toUpperCase()))
  .map(cap => createElement('kbd', {}, cap));
const createKeyRows = command =>
  [createElement('dt', {}, ...createKeyCaps(command)), createElement('dd', {}, command.description)];

export function renderButtons() {
  for (const button of buttons) {
    const command = commands[button.dataset.command];
    button.disabled = !isEnabled(command);
    if (command.isPressed) button.ariaPressed = command.isPressed();
  }
}

function handleKey(event) {
  const {target} = event, key = event.key.toLowerCase();
  isUsingPointer = false;
  if (document.querySelector('dialog[open]') || event.altKey || event.isComposing) return;
  if (target.matches('input, select')) {
    if (key === 'escape' || (key === 'enter' && target.matches('input'))) target.blur();
    return;
  }
  if (target.matches('button') && (key === 'enter' || key === ' ')) return;
  const chord = event.ctrlKey || event.metaKey ? `ctrl+${event.shiftKey ? 'shift+' : ''}${key}` : key;
  const command = Object.values(commands).find(each => each.keys?.includes(chord) && isEnabled(each));
  if (!command) return;
  event.preventDefault();
  // Without this check, holding Enter would accept images that were never looked at.
  if (command.repeats || !event.repeat) command.run(key, event);
}

for (const button of buttons) {
  const command = commands[button.dataset.command];
  button.append(createKeyCaps(command)[0]);
  button.title = command.description;
  button.addEventListener('click', () => command.run());
}
const describedCommands = Object.values(commands).filter(command => command.description);
getElement('key-reference').append(...describedCommands.flatMap(createKeyRows));
getElement('key-summary').append(
  ...describedCommands.filter(command => command.isSummary).flatMap(createKeyRows));

addEventListener('keydown', handleKey);
// A control that is operated with the pointer does not keep the focus, so the keys stay active.
addEventListener('mousedown', event => {
  isUsingPointer = true;
  if (!event.target.closest('button')) return;
  event.preventDefault();
  document.activeElement.blur();
});
addEventListener('change', ({target}) => isUsingPointer && target.blur());
