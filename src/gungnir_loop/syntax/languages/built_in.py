"""The languages that need no plugin. Each loads its grammar when it first meets a file."""

from gungnir_loop.syntax.languages.go import Go
from gungnir_loop.syntax.languages.javascript import JavaScript
from gungnir_loop.syntax.languages.python import Python
from gungnir_loop.syntax.languages.rust import Rust

BUILT_IN = (Python(), JavaScript(), Go(), Rust())
