"""The `answer` check: the final answer fits a JSON Schema."""

import json
from pathlib import Path

from gungnir_loop.checks import CheckContext, CheckKind, Result, Settings, Status
from gungnir_loop.contract.tables import read_small_text
from gungnir_loop.text import one_line


class Answer(CheckKind):
    key = "answer"

    def prepare(self, settings: Settings, folder: Path) -> Settings:
        import jsonschema  # This is slow to import, and few contracts need it.

        try:
            schema = json.loads(read_small_text(folder / settings["answer"]))
            if not isinstance(schema, dict):
                raise ValueError("it must hold an object")
            jsonschema.validators.validator_for(schema).check_schema(schema)
        except (ValueError, jsonschema.SchemaError) as error:
            cause = error.message if isinstance(error, jsonschema.SchemaError) else error
            cure = "name a JSON Schema file, relative to the contract"
            raise ValueError(f"answer: {settings['answer']}: {cause}; {cure}") from error
        return {**settings, "schema": schema}

    def describe(self, settings: Settings) -> str:
        return f"your final answer is bare JSON that fits {json.dumps(settings['schema'])}"

    async def run(self, settings: Settings, context: CheckContext) -> Result:
        import jsonschema
        import referencing

        def no_constant(name: str) -> None:
            raise ValueError(f"{name} is no JSON value")

        try:
            answer = json.loads(context.answer, parse_constant=no_constant)
        except (ValueError, RecursionError) as error:
            return Result(Status.FAIL, f"the answer is not JSON: {error}")
        schema = settings["schema"]
        # An empty registry, or a `$ref` would be fetched from outside the sandbox.
        validator = jsonschema.validators.validator_for(schema)(
            schema, registry=referencing.Registry()
        )
        misfit = jsonschema.exceptions.best_match(validator.iter_errors(answer))
        if misfit is None:
            return Result(Status.PASS, "the answer fits")
        return Result(Status.FAIL, f"at {misfit.json_path}: {one_line(misfit.message, 300)}")
