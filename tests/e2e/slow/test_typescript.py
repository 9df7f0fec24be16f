"""The TypeScript SDK in Node: the tests in tests/typescript/, the manual's examples, and the ways to install it."""

import json
import re
import shutil

import pytest

import typescript
from harness import expect
from harness.programs import ROOT
from sdk_support import SITE, site
from typescript import run

TESTS = sorted(path.name.removesuffix(".test.ts") for path in ROOT.glob("tests/typescript/*.test.ts"))
PACKAGES = ROOT / "build/node"


@pytest.fixture(scope="module")
def stack(module_stack):
    with site() as port:
        stack = module_stack(*(f"--pin={host}=127.0.0.1:{port}" for host in (SITE, "packages.example")))
        assert stack.analysis == "analysis"
        yield stack


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    return typescript.build(tmp_path_factory.mktemp("typescript"))


@pytest.fixture
def access(stack, tenant):
    expect(tenant.patch("/v1/tenant", json={"network": {"hold_seconds": 600}}))
    return {"PADDOCK_URL": stack.url, "PADDOCK_KEY": tenant.key}


@pytest.mark.parametrize("name", TESTS)
def test_in_node(name, tree, access):
    report = run("node", "--test-reporter=tap", f"tests/typescript/{name}.test.js", cwd=tree, **access)
    assert re.search(r"^# pass [1-9]", report, re.MULTILINE) and "# skipped 0" in report, report


def compile_and_run(folder, source, access, *more_options):
    """As a user's strict project does."""
    (folder / "main.mts").write_text(source)
    options = ["--strict", "--module", "nodenext", "--target", "es2022", *more_options]
    run(PACKAGES / "node_modules/.bin/tsc", *options, "main.mts", cwd=folder)
    return run("node", "main.mjs", cwd=folder, **access)


def test_the_manuals_examples(tree, access):
    """They run in order, as one program. A scripted model stands in for the reader's."""
    examples = re.findall(
        r"^```ts\n(.*?)^```$", (ROOT / "docs/typescript.md").read_text(), re.MULTILINE | re.DOTALL
    )
    program = "\n".join(examples)
    model = """
        import { scripted } from "./tests/typescript/model.js";
        const model = scripted([["run_command", { command: "echo hello >hello.txt" }]]);
    """
    printed = compile_and_run(tree, model + program, access, "--skipLibCheck", "--types", "node")
    assert len(examples) >= 8 and printed.splitlines() == re.findall(r"// prints: (.*)", program)


@pytest.mark.parametrize(("source", "ai"), [("tarball", "ai"), ("git", "ai-7")])
def test_it_installs_with_npm(source, ai, access, tmp_path):
    repository, project = tmp_path / "repository", tmp_path / "project"
    project.mkdir()
    (project / "package.json").write_text("{}")
    shutil.copytree(
        ROOT / "clients", repository / "clients", ignore=shutil.ignore_patterns("node_modules", "dist")
    )
    (repository / "docs").mkdir()
    for name in ("package.json", ".gitignore", "docs/openapi.yaml"):
        shutil.copy(ROOT / name, repository / name)
    offline = {
        "npm_config_offline": "true",
        "npm_config_audit": "false",
        "npm_config_update_notifier": "false",
        "npm_config_cache": str(shutil.copytree(PACKAGES / "cache", tmp_path / "cache")),
    }
    if source == "tarball":
        run("sh", "-c", "npm install && npm pack", cwd=repository / "clients/typescript", **offline)
        [package] = repository.glob("clients/typescript/paddock-sandbox-*.tgz")
    else:
        for step in (["init", "-q"], ["add", "."], ["commit", "-qm", "SDK"]):
            run("git", "-c", "user.name=test", "-c", "user.email=test@example.test", *step, cwd=repository)
        package = f"git+file://{repository}"
    run("npm", "install", package, cwd=project, **offline)
    shutil.rmtree(repository)

    assert [path.name for path in project.glob("node_modules/[!.]*")] == ["paddock-sandbox"]
    assert not list(project.rglob("*.py"))
    program = """
        import { Client } from "paddock-sandbox";
        const result = await (await new Client().createScope("t")).run("echo ok");
        // @ts-expect-error
        result.no_such_member;
        console.log(result.stdout.trim(), result.exit_code);
    """
    assert compile_and_run(project, program, access) == "ok 0\n"

    (project / "node_modules/ai").symlink_to(PACKAGES / "node_modules" / ai)
    (project / "node_modules/zod").symlink_to(PACKAGES / "node_modules/zod")
    program = """
        import { generateText } from "ai";
        import { Client } from "paddock-sandbox";
        import { paddockTools } from "paddock-sandbox/ai";
        const tools = paddockTools(() => new Client().createScope("t"));
        async function compiledOnly(): Promise<number | null | undefined> {
            const [result] = (await generateText({ model: "none", tools, prompt: "" })).staticToolResults;
            return result.toolName === "run_command" ? result.output.exit_code : undefined;
        }
        console.log("run_command" in tools);
    """
    assert compile_and_run(project, program, access, "--skipLibCheck") == "true\n"


def test_the_package_files_agree():
    top = json.loads((ROOT / "package.json").read_text().replace("./clients/typescript/", "./"))
    own = json.loads((ROOT / "clients/typescript/package.json").read_text())
    assert {name for name in top | own if top.get(name) != own.get(name)} == {
        "//",
        "type",
        "files",
        "scripts",
    }
    example = json.loads((ROOT / "clients/chat-example/package.json").read_text())
    assert example["dependencies"].pop(own["name"]).endswith(f"/{own['name']}-{own['version']}.tgz")
    tools = json.loads((ROOT / "tests/lint/package.json").read_text())["devDependencies"]
    for wanted in (own["devDependencies"], example["dependencies"], example["devDependencies"]):
        assert wanted.items() <= tools.items()
