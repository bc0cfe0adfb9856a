import html
import re


def sections(path):
    """The text of each section of a page, by its title. The explorer's frame is left out."""
    page = re.sub(r"<iframe.*?</iframe>", "", path.read_text(encoding="utf-8"), flags=re.S)
    found = re.findall(r"<h2>(.*?)</h2>(.*?)</section>", page, re.S)
    return {
        html.unescape(title): " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())
        for title, body in found
    }
