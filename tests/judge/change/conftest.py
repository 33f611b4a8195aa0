from support.sandbox import user, visible_path  # noqa: F401
