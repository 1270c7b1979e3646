import jinja2
import pytest

from voxskim.console.render import TEMPLATES


@pytest.mark.parametrize("template_name", TEMPLATES.list_templates())
def test_template_compiles(template_name):
    assert TEMPLATES.get_template(template_name)


@pytest.mark.parametrize("source", ["{{ missing }}", "{% if links.missing %}{% endif %}"])
def test_undefined_name_raises(source):
    with pytest.raises(jinja2.UndefinedError, match="missing"):
        TEMPLATES.from_string(source).render()
