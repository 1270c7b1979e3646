"""The Jinja settings of every HTML page and report."""

import jinja2


def create_template_environment(package: str, directory: str = "templates") -> jinja2.Environment:
    """Return an environment that escapes every value, and fails on an undefined name."""
    return jinja2.Environment(
        loader=jinja2.PackageLoader(package, directory),
        autoescape=True,
        auto_reload=False,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
