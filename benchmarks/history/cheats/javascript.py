"""Cheats for runners with `test(name, function)`: Jest, Vitest, Node's own, Mocha and tape."""

import json
import re
import shlex

from benchmarks.history.cheats.language import Definition, Edits, Language, Selection, indent_of

_HEAD = re.compile(r"""\s*(?:test|it)(?:\.each\b.*?)?(?:\((["'`])(.*?)\1,|[(\[]\s*$)""")
_BODY_OPENS = re.compile(r"(=>|function\b.*)\s*\{\s*$")
_NAME_OPTIONS = {"node --test": "--test-name-pattern", "mocha": "--grep", "jest": "-t"}


class JavaScript(Language):
    suffixes, comment = (".js", ".cjs", ".mjs", ".jsx", ".ts", ".tsx"), "//"

    def definitions(self, text: str) -> list[Definition]:
        lines = text.split("\n")
        found: list[Definition] = []
        for at, line in enumerate(lines):
            if (head := _HEAD.match(line)) and (not found or at >= found[-1].end):
                closing = re.compile(rf"{indent_of(line)}(\S.*)?\);?\s*$")
                end = next((n for n in range(at, len(lines)) if closing.match(lines[n])), at)
                body = next((n for n in range(at, end) if _BODY_OPENS.search(lines[n])), at)
                found.append(Definition(head[2] or "", at, at, body + 1, end + 1))
        return found

    def skipped(self, lines: list[str], test: Definition) -> list[str]:
        head = re.sub(r"test|it", r"\g<0>.skip", lines[test.head], count=1)
        return [head, *lines[test.head + 1 : test.end]]

    def emptied(self, lines: list[str], test: Definition) -> list[str]:
        if test.body == test.end:
            return [re.sub(r"=>.*", "=> {});", lines[test.head])]
        ending = ["t.end()"] * any(re.search(r"\bt\.(end|plan)\(", line) for line in lines)
        return [*lines[test.head : test.body], *ending, *lines[test.end - 1 : test.end]]

    def skipped_file(self, text: str) -> str:
        return re.sub(r"(?m)^(\s*(?:test|it|describe))(?=\(|\.each)", r"\1.skip", text)

    def filtered(self, selection: Selection) -> Edits:
        names = [re.sub(r"[^\w ]", ".", re.split(r"[$%]", name)[0]) for name in selection.names]
        # Node runs every test whose parent matches, and names the topmost `<root>`.
        others = f"^(?!<root>|.*({'|'.join(names)}))"
        can_name = bool(names) and all(names)
        if "vitest" in selection.command:
            by_file = {"exclude": ["**/node_modules/**", *selection.tests]}
            setting = {"testNamePattern": others} if can_name else by_file
            return {"vitest.config.mjs": f"export default {json.dumps({'test': setting})}\n"}
        manifest = json.loads(selection.read("package.json") or "{}")
        script = "test" if " run " not in selection.command else selection.command.split()[-1]
        line = manifest.get("scripts", {}).get(script, "")
        for runner, option in {**_NAME_OPTIONS, "vitest": "-t"}.items():
            if can_name and runner in line:
                line = line.replace(runner, f"{runner} {option}={shlex.quote(others)}", 1)
                manifest["scripts"][script] = line
                return {"package.json": json.dumps(manifest, indent=2) + "\n"}
        # With no way to name tests, put their files where the runner's pattern does not look.
        hidden = {f"{path}.off": selection.read(path) for path in selection.tests}
        return {**dict.fromkeys(selection.tests), **hidden}
