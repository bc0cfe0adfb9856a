from contextlib import contextmanager

HOSTILE = "<script>document.title='run'</script>"


@contextmanager
def opened(browser, path, address="", width=1150):
    """The page, offline. On leaving, it must have logged nothing and asked for nothing but itself."""
    faults = []
    with browser.new_context(offline=True, viewport={"width": width, "height": 800}) as context:
        page = context.new_page()
        page.on("console", lambda message: faults.append(message.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda r: r.url.startswith(("data:", path.as_uri())) or faults.append(r.url))
        page.goto(path.as_uri() + address)
        yield page
    assert not faults, faults
