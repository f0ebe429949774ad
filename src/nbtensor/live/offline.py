"""The embedded transport: one HTML file that carries its own answers."""

from __future__ import annotations

import html
import json
from functools import cache
from importlib import resources

from nbtensor.live.protocol import Json, Responder


@cache
def bundle() -> str:
    return resources.files("nbtensor").joinpath("static/nbtensor.js").read_text(encoding="utf-8")


def _script_literal(value: object) -> str:
    # Without "<", no text can close the script or open a comment.
    return json.dumps(value).replace("<", "\\u003c")


def offline_page(
    title: str, card: str, responder: Responder, requests: list[tuple[str, Json]]
) -> str:
    answers = [[method, params, responder.respond(method, params)] for method, params in requests]
    return f"""<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark">
<title>{html.escape(title)}</title>
<body style="margin:24px">
{card}
<script type="module">
const code = new Blob([{_script_literal(bundle())}], {{ type: "text/javascript" }});
const {{ embed }} = await import(URL.createObjectURL(code));
embed(document.querySelector(".nbt"), {_script_literal(answers)});
</script>
"""
