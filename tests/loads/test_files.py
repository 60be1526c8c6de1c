"""Which files go along with a script, and what is refused before any trial."""

import shutil
import ssl
import subprocess

import pytest

from kubetrial.errors import InputError
from kubetrial.loads import k6, k6_files, locust_files
from tests.loads.support import CASES, run_pod, serving, write

UNUSED = {".env": "TOKEN=1", "secrets.json": "{}", "README.md": "", "data/.key": ""}
DATA = {"users.csv": "", "data/a.csv": "", "data/b.csv": "", "data/c.txt": ""}
EXPORT = "\nexport default function () {}"


def taken_by_k6(folder, script, files=(), **variables):
    write(folder, UNUSED | DATA | dict(files) | {"load.js": script + EXPORT})
    return k6_files.read_script(str(folder / "load.js"), variables).files.keys() - {"load.js"}


def taken_by_locust(folder, text, files=(), **variables):
    write(folder, UNUSED | DATA | dict(files) | {"load.py": f"import locust\n{text}"})
    locustfile = locust_files.read_script(str(folder / "load.py"), variables)
    return locustfile.script.files.keys() - {"load.py"}


@pytest.mark.parametrize(
    "script",
    [
        '// the token is in ".env"',
        '/* const token = open(".env");\n import "./secrets.json"; */',
        "http.get(base + 'README.md'); console.log('see secrets.json', `.env`);",
        "const help = \"open('.env')\", pattern = /open('.env')/;",
        "const pages = ['README.md']; pages.forEach((page) => http.get(page));",
        "function any() { return open(`./${whatever()}`) + open(`${a()}/${b()}`); }",
        "function any() { return open('/etc/passwd') + open(__ENV.UNSET); }",
        "import type { A } from './types.ts';",
    ],
)
def test_k6_takes_no_file_that_is_only_mentioned(tmp_path, script):
    assert taken_by_k6(tmp_path, script) == set()


@pytest.mark.parametrize(
    ("script", "used"),
    [
        ("open('users.csv') // or '.env'", "users.csv"),
        ("const FILE = './users.csv'; new SharedArray('u', () => open(FILE));", "users.csv"),
        ("open(__ENV.UNSET || 'users.csv')", "users.csv"),
        ("open(`./data/${__ENV.PART}.csv`)", "data/b.csv"),
        ("open('./data/' + pick() + '.csv')", "data/a.csv data/b.csv"),
        ("open(`./data/${pick()}`)", "data/a.csv data/b.csv data/c.txt"),
        ("['a', 'b'].map((name) => open(`data/${name}.csv`))", "data/a.csv data/b.csv"),
        ("for (const name of ['c.txt']) open('data/' + name)", "data/c.txt"),
        ("const read = (path) => open(path); read('users.csv'); log('.env')", "users.csv"),
        ("const paths = { users: 'users.csv', key: '.env' }; open(paths.users)", "users.csv"),
        ("import { open as o } from 'k6/experimental/fs'; await o('users.csv')", "users.csv"),
        ("open(import.meta.resolve('./users.csv'))", "users.csv"),
        ("try { open('absent.csv') } catch { open('users.csv') }", "users.csv"),
    ],
)
def test_k6_takes_the_files_that_it_can_open(tmp_path, script, used):
    assert taken_by_k6(tmp_path, script, PART="b") == set(used.split())


def test_k6_takes_modules_and_protos_with_what_they_need(tmp_path):
    files = {
        "lib/read.ts": "export function read(path: string): string { return open(path); }",
        "lib/old.js": "module.exports = require('./older.js');",
        "lib/older.js": "",
        "proto/shop.proto": '// import "unused.proto";\nimport "common/money.proto";',
        "proto/common/money.proto": 'import "google/protobuf/any.proto";',
    }
    script = """
        import { read } from './lib/read.ts';
        export * from './lib/old.js';
        read('./users.csv');
        client.load(['proto'], 'shop.proto');
    """

    taken = taken_by_k6(tmp_path, script, files | {"proto/unused.proto": ""})

    assert taken == {*files, "users.csv"}


def test_files_go_along_byte_for_byte_from_their_common_folder(tmp_path):
    files = {
        "tests/load.js": "\ufeffimport { a } from '../lib/a.js';\r\n"
        "export default open(`../data/${n}.csv`) // {{ \t\r\n",
        "lib/a.js": b'// caf\xe9\nexport const a = open("./a.bin", "b");\n\n',
        "lib/a.bin": b"\0\xff\x1b",
        "data/1.csv": " é\n",
    }
    write(tmp_path, files)

    script = k6_files.read_script(str(tmp_path / "tests/load.js"), {})

    assert script.files == {name: (tmp_path / name).read_bytes() for name in files}
    assert script.entry.as_posix() == "tests/load.js"


@pytest.mark.parametrize(
    ("script", "problem"),
    [
        ("\nimport a from './absent.js';", r"load.js:2: there is no file ./absent.js"),
        ("const users = open('absent.csv');", r"load.js:1: 'absent.csv' is not a file"),
        ("import _ from 'lodash';", "lodash cannot go along.*bundle it"),
        ("import sql from 'k6/x/sql';", "k6/x/sql.*--load-image"),
        ("import { browser } from 'k6/browser';", "--load-image"),
    ],
)
def test_what_a_k6_script_lacks_is_named(tmp_path, script, problem):
    with pytest.raises(InputError, match=problem):
        taken_by_k6(tmp_path, script)


@pytest.mark.parametrize(
    "content",
    ['{"openapi": "3.0.0", "paths": {"/exports": {}}}', "openapi: 3.0.0\n", "", b"\x1f\x8b\0\xff"],
)
def test_a_file_that_is_no_script_is_called_so(tmp_path, content):
    write(tmp_path, {"openapi.json": content})

    with pytest.raises(InputError, match=r"openapi\.json is not a k6 script"):
        k6_files.read_script(str(tmp_path / "openapi.json"), {})
    with pytest.raises(InputError, match=r"openapi\.json.* is not (Python|a Locust file)"):
        locust_files.read_script(str(tmp_path / "openapi.json"), {})


@pytest.fixture
def library(tmp_path, monkeypatch):
    """A server of modules on loopback, with a certificate that this process trusts."""
    modules = {
        "/utils/1.0/index.js": "export { twice } from './twice.js';",
        "/utils/1.0/twice.js": "export const twice = (text) => text + text;",
    }
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    subject = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    new = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", *subject]
    subprocess.run([*new, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with serving(lambda path: (200, modules[path]) if path in modules else (404, ""), context) as s:
        yield s


@pytest.mark.service
def test_a_module_from_a_url_goes_along_so_that_k6_asks_no_other_host(tmp_path, library):
    script = f"""
        import http from 'k6/http';
        import {{ twice }} from '{library.url}/utils/1.0/index.js';
        export const options = {{ iterations: 1 }};
        export default () => http.get(`${{__ENV.BASE}}/${{twice('ha')}}`);
    """
    write(tmp_path, {"load.js": script})

    pod = k6.pod(k6_files.read_script(str(tmp_path / "load.js"), {}), {})
    library.seen.clear()
    with serving() as server:
        ran = run_pod(tmp_path, pod, BASE=server.url)

    assert (ran.report.routes.keys(), library.seen) == ({"GET /haha"}, [])


@pytest.mark.service
def test_a_module_that_cannot_be_downloaded_is_named(tmp_path, library):
    with pytest.raises(InputError, match=r"/absent\.js, which .*status 404.*save it beside"):
        taken_by_k6(tmp_path, f"import '{library.url}/absent.js';")


@pytest.mark.parametrize(
    "text",
    [
        '"""The token is in ".env"."""\n# open("secrets.json")',
        'for page in ["README.md"]:\n    self.client.get(page)\nprint("secrets.json")',
        'open("secrets.json", "w")\nopen("/etc/passwd")\nopen(anything())\njson.loads(text)',
    ],
)
def test_locust_takes_no_file_that_is_only_mentioned(tmp_path, text):
    assert taken_by_locust(tmp_path, text) == set()


@pytest.mark.parametrize(
    ("text", "used"),
    [
        ("open('users.csv')  # or '.env'", "users.csv"),
        ("(Path(__file__).resolve().parent / 'data' / 'c.txt').read_text()", "data/c.txt"),
        ("HERE = os.path.dirname(__file__)\nopen(os.path.join(HERE, 'users.csv'))", "users.csv"),
        ("pandas.read_csv(os.getenv('UNSET', 'users.csv'))", "users.csv"),
        ("open(f\"data/{os.environ['PART']}.csv\")", "data/b.csv"),
        ("[open(path) for path in glob.glob('data/*.csv')]", "data/a.csv data/b.csv"),
        ("for path in Path('data').glob('*.txt'):\n path.read_bytes()", "data/c.txt"),
        ("class A:\n def __init__(self, at): open(at)\nA('users.csv')", "users.csv"),
        ("open('data/{}.txt'.format(name))", "data/c.txt"),
    ],
)
def test_locust_takes_the_files_that_it_can_read(tmp_path, text, used):
    assert taken_by_locust(tmp_path, text, PART="b") == set(used.split())


def test_a_locust_file_takes_its_modules_and_settings(tmp_path):
    files = {
        "lib/users.py": "from . import names\nopen('users.csv')",
        "lib/names.py": "",
        "locust.conf": "",
    }
    text = "import os, requests\nfrom lib.users import A\ntry: import ujson\nexcept: pass"

    assert taken_by_locust(tmp_path, text, files | {"lib/b.py": ""}) == {*files, "users.csv"}


def test_a_package_that_locusts_image_lacks_is_named_with_the_way_to_bring_it(tmp_path):
    path = shutil.copy(CASES / "locust-packages/locustfile.py", tmp_path)

    with pytest.raises(InputError, match=r"locustfile.py:\d+: .* has no faker; .*--load-image"):
        locust_files.read_script(path, {})
    assert locust_files.read_script(path, {}, own_image=True).script.files
    write(tmp_path, {"faker/__init__.py": ""})
    assert "faker/__init__.py" in locust_files.read_script(path, {}).script.files
