"""Reading a page in Chromium."""

HOSTILE = "\"'></title></pre></a><img src=x onerror=console.log(1)><script>console.log(2)</script>"


def texts(page, selector):
    return [" ".join(text.split()) for text in page.locator(selector).all_text_contents()]


def story(page):
    """The steps, the rounds of checks and what happened between them, in order."""
    return texts(page, ".story :is(.number, .badge, .title)")


def overflows(page, width):
    """Whether it scrolls sideways at that width, with all of it unfolded."""
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    page.set_viewport_size({"width": width, "height": 800})
    return page.evaluate("document.documentElement.scrollWidth") > width
