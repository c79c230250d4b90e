"""The page in headless Chromium, operated with the mouse and the keyboard."""

import re
import shutil

import pytest
from review_support import (
    CLASSES,
    HEIGHT,
    MARKUP_CLASS,
    MARKUP_NAME,
    MISSED_BBOX,
    MODEL_BBOX,
    NAMES,
    RETRAINED_BBOX,
    WIDTH,
    make_result,
    read_corrections,
    wait_until,
    write_results,
)

from wsod_plugin.structures.results import Results

playwright = pytest.importorskip('playwright.sync_api')
expect = playwright.expect
CHROMIUM = shutil.which('chromium') or shutil.which('chromium-browser')
pytestmark = pytest.mark.skipif(not CHROMIUM, reason='needs Chromium')


class ReviewPage:
    """One tab. Coordinates are in image pixels."""

    def __init__(self, page):
        self.page, self.locate = page, page.locator

    def expect_image(self, name):
        expect(self.locate('#picture img')).to_have_attribute('alt', name)
        expect(self.locate('#image-name')).to_have_text(name)

    def expect_captions(self, *captions):
        expect(self.locate('#boxes .caption')).to_have_text(list(captions))

    def wait_until_saved(self):
        expect(self.locate('#save-status')).to_have_text('Saved')

    def press_keys(self, keys):
        for key in keys.split():
            self.page.keyboard.press(key)

    def get_picture_rect(self):
        return self.locate('#picture img').bounding_box()

    def to_page_point(self, x, y):
        rect = self.get_picture_rect()
        return rect['x'] + x * rect['width'] / WIDTH, rect['y'] + y * rect['height'] / HEIGHT

    def click_point(self, x, y):
        self.page.mouse.click(*self.to_page_point(x, y))

    def drag_pointer(self, x1, y1, x2, y2, button='left'):
        start, end = self.to_page_point(x1, y1), self.to_page_point(x2, y2)
        self.page.mouse.move(*start)
        self.page.mouse.down(button=button)
        self.page.mouse.move(*end, steps=2)
        self.page.mouse.up(button=button)


@pytest.fixture(scope='module')
def browser_context():
    expect.set_options(timeout=60_000)
    with playwright.sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=CHROMIUM, args=['--disable-gpu', '--disable-quic']
        )
        yield browser.new_context(viewport={'width': 1200, 'height': 700})
        browser.close()


@pytest.fixture
def open_page(browser_context):
    """A function that opens a tab. The test fails if a script in it throws."""
    errors = []

    def open_tab(server, name=NAMES[0]):
        tab = ReviewPage(browser_context.new_page())
        tab.page.on('pageerror', lambda error: errors.append(error.stack))
        tab.page.goto(server.url)
        tab.expect_image(name)
        return tab

    yield open_tab
    for page in browser_context.pages:
        page.close()
    assert errors == []


def approximate_boxes(*rows):
    return [pytest.approx(row, abs=1) for row in rows]


def test_mouse_editing(directory, start_server, open_page):
    tab = open_page(start_server(directory))
    tab.drag_pointer(70, 80, 80, 100)  # Move.
    tab.drag_pointer(130, 150, 150, 170)  # Resize by the bottom right handle.
    tab.locate('#class-list button', has_text='zebra').click()
    tab.drag_pointer(290, 40, 200, -3)  # Draw, backward and past the border.
    tab.click_point(220, 100)
    tab.expect_captions('zebra', 'zebra', 'zebra')
    tab.wait_until_saved()
    expected = approximate_boxes(
        ['zebra', 30, 50, 150, 170], ['zebra', 200, 0, 290, 40], ['zebra', *MISSED_BBOX]
    )
    assert read_corrections(directory, 'drafts') == {NAMES[0]: expected}
    assert read_corrections(directory) == {}
    # The next image is embedded before it is opened.
    wait_until((directory.parent / 'photos' / MARKUP_NAME).with_suffix('.prepared').exists)

    tab.page.keyboard.down('Shift')
    tab.drag_pointer(50, 70, 90, 110)  # Draw inside another box.
    tab.page.keyboard.up('Shift')
    tab.click_point(250, 20)
    tab.locate('[data-command=deleteBox]').click()

    fitted = tab.get_picture_rect()
    pointer = tab.to_page_point(170, 100)
    tab.page.mouse.move(*pointer)
    tab.page.mouse.wheel(0, -200)
    wait_until(lambda: tab.get_picture_rect()['width'] > 1.1 * fitted['width'])
    assert tab.to_page_point(170, 100) == pytest.approx(pointer, abs=1)
    tab.drag_pointer(170, 100, 150, 90, button='right')
    assert tab.to_page_point(190, 110) == pytest.approx(pointer, abs=2)
    tab.drag_pointer(160, 80, 175, 120)  # Draw while zoomed and panned.
    tab.locate('[data-command=accept]').click()
    tab.expect_image(MARKUP_NAME)
    tab.wait_until_saved()
    added = approximate_boxes(['zebra', 50, 70, 90, 110], ['zebra', 160, 80, 175, 120])
    assert read_corrections(directory) == {NAMES[0]: [expected[0], expected[2], *added]}
    assert read_corrections(directory, 'drafts') == {}

    tab.expect_captions(MARKUP_CLASS)
    assert tab.locate('b, img[src=x]').count() == 0


def test_keyboard_editing_and_undo(directory, start_server, open_page):
    tab = open_page(start_server(directory))
    step = 4 * WIDTH / tab.get_picture_rect()['width']
    tab.press_keys('s ArrowRight ArrowRight Shift+ArrowDown 2')
    tab.press_keys('n Space Shift+ArrowLeft Shift+ArrowUp Space c z e Enter')
    tab.press_keys('n ' + 'Shift+ArrowRight ' * 4 + 'o')
    tab.expect_captions(MARKUP_CLASS, 'zebra', 'zebra')
    tab.press_keys('e')
    tab.wait_until_saved()
    assert read_corrections(directory, 'drafts')[NAMES[0]][-1] == ['zebra', 0, 0, WIDTH, HEIGHT]
    tab.press_keys('Control+z')
    tab.page.keyboard.down('Enter')
    tab.expect_image(MARKUP_NAME)
    tab.page.keyboard.down('Enter')  # An auto-repeat accepts nothing.
    tab.page.keyboard.up('Enter')
    tab.press_keys('s Delete Enter')
    tab.expect_image(NAMES[2])
    tab.wait_until_saved()
    expected = approximate_boxes(
        [MARKUP_CLASS, 20 + 2 * step, 30, 120 + 2 * step, 130 + step],
        ['zebra', 150 - 10 * step, 100 - 10 * step, 150, 100],
        ['zebra', *MISSED_BBOX],
    )
    assert read_corrections(directory) == {NAMES[0]: expected, MARKUP_NAME: []}
    expect(tab.locate('#review-count')).to_have_text('2 of 4 accepted')

    tab.press_keys('z ' * 12)
    tab.expect_image(NAMES[0])
    tab.wait_until_saved()
    assert read_corrections(directory) == read_corrections(directory, 'drafts') == {}
    tab.press_keys('y ' * 12)
    tab.expect_image(MARKUP_NAME)
    tab.wait_until_saved()
    assert read_corrections(directory) == {NAMES[0]: expected, MARKUP_NAME: []}

    tab.press_keys('u a')
    tab.expect_image(NAMES[0])
    tab.press_keys('b ?')
    expect(tab.locate('#help-dialog')).to_contain_text('Reset to the model’s boxes')
    tab.wait_until_saved()
    assert read_corrections(directory) == {}
    assert read_corrections(directory, 'drafts') == {MARKUP_NAME: []}


def test_pending_click_blocks_acceptance_until_cancelled(directory, start_server, open_page):
    tab = open_page(start_server(directory, segmenter='run_loading_segmenter'))
    tab.click_point(220, 100)
    tab.press_keys('Enter')
    expect(tab.locate('#hint')).to_contain_text('Waiting for the segmenter')
    expect(tab.locate('#image-status')).to_have_text('unreviewed')
    tab.press_keys('Escape Enter')
    tab.wait_until_saved()
    assert read_corrections(directory) == {NAMES[0]: [['cat', *MODEL_BBOX]]}


def test_second_tab_and_restart_lose_nothing(directory, start_server, open_page):
    server = start_server(directory, segmenter='run_missing_segmenter')
    first, second = open_page(server), open_page(server)
    first.click_point(220, 100)
    expect(first.locate('#toast')).to_contain_text('unavailable: no weights')
    first.press_keys('s 3')
    second.expect_captions('zebra')

    server.process.kill()
    server.process.wait()
    first.drag_pointer(150, 10, 190, 50)
    second.drag_pointer(200, 100, 250, 150)
    expect(first.locate('#connection-error')).to_contain_text('not saved yet')
    start_server(directory, server.port)
    for tab in (first, second):
        tab.wait_until_saved()
        tab.expect_captions('zebra', 'cat', 'zebra')

    first.press_keys('z')  # Reverts this tab's box only.
    first.wait_until_saved()
    expected = approximate_boxes(['zebra', *MODEL_BBOX], ['cat', 200, 100, 250, 150])
    assert read_corrections(directory, 'drafts') == {NAMES[0]: expected}
    second.page.reload()
    second.expect_captions('zebra', 'cat')


def test_retraining_updates_only_unreviewed_images(directory, start_server, open_page):
    tab = open_page(start_server(directory))
    tab.press_keys('Enter')
    tab.expect_image(MARKUP_NAME)
    tab.press_keys('s 1 r')
    expect(tab.locate('#retraining-drafts')).to_contain_text('1 draft')
    tab.press_keys('Enter')
    expect(tab.locate('#retraining-stage')).to_have_text('Training')
    tab.locate('#cancel-retraining').click()
    expect(tab.locate('#retraining')).to_be_hidden()

    (directory / 'fail').touch()
    tab.press_keys('r Enter')
    expect(tab.locate('#message-text')).to_have_text('the loss is NaN')
    (directory / 'fail').unlink()
    tab.press_keys('Escape r Enter')
    expect(tab.locate('#retraining-progress')).to_have_js_property('value', 0.5)
    tab.press_keys('d')
    tab.expect_image(NAMES[2])
    tab.press_keys('Enter')  # An edit during retraining.
    tab.expect_image(NAMES[3])
    (directory / 'finish').touch()
    expect(tab.locate('#toast')).to_contain_text('Retraining finished')
    tab.expect_captions('zebra')
    tab.press_keys('Enter')
    tab.expect_image(MARKUP_NAME)
    tab.expect_captions('cat')
    tab.wait_until_saved()
    assert read_corrections(directory) == {
        NAMES[0]: [['cat', *MODEL_BBOX]],
        NAMES[2]: [['cat', *MODEL_BBOX]],
        NAMES[3]: [['zebra', *RETRAINED_BBOX]],
    }


def test_grid_of_10000_images(directory, start_server, open_page):
    root, names = directory.parent / 'photos', [f'{index}.png' for index in range(10_000)]
    for name in names[1:]:
        (root / name).hardlink_to(root / NAMES[0])
    images = [make_result([index % 2], 1 - index / 10_000) for index in range(10_000)]
    write_results(directory, Results(images, names, root, CLASSES))
    tab = open_page(start_server(directory), '9999.png')
    tab.press_keys('g ArrowRight')
    expect(tab.locate('.cell[aria-current=true] .name')).to_have_text('9998.png')
    tab.page.mouse.move(600, 400)
    tab.page.mouse.wheel(0, 10**7)
    expect(tab.locate('.cell[title="0.png"], .cell[title*="/0.png"]')).to_contain_text(
        'Not available'
    )
    cell = tab.locate('.cell[title="1.png"]')
    expect(cell.locator('.caption')).to_have_text(MARKUP_CLASS)
    assert tab.locate('.cell').count() < 50
    cell.click()
    tab.expect_image('1.png')
    tab.press_keys('d')
    expect(tab.locate('#stage-message')).to_have_text(re.compile(r'/0\.png'))
    expect(tab.locate('[data-command=accept]')).to_be_disabled()

    tab.locate('#class-filter').select_option('cat')
    tab.press_keys('f 7 7 7 Enter')
    tab.expect_image('7778.png')
    expect(tab.locate('#grid-count')).to_have_text('1 of 5 images')
    tab.press_keys('Enter')
    tab.expect_image('7776.png')
    tab.wait_until_saved()
    assert read_corrections(directory) == {'7778.png': [['cat', *MODEL_BBOX]]}
