"""The transport, the guards, and the routes that run no model."""

import json
import select

import pytest
from e2e.harness import PATIENCE, read_all


def test_the_server_describes_itself(idem, server):
    assert server.http.get("/").text == "Ollama is running"
    assert server.http.head("/").status_code == 200
    assert set(server.http.get("/api/version?beta=true").json()) == {"version", "idem_version"}
    assert str(idem.store.parent) not in server.http.get("/api/info").text
    assert server.http.get("/api/absent").status_code == 404
    assert server.http.get("/api/chat").status_code == 405


def test_the_official_client_lists_and_creates(server, tiny_folder):
    files = {path.name: server.ollama.create_blob(path) for path in tiny_folder.iterdir()}
    assert server.ollama.create("made", files=files, system="Made.").status == "success"
    assert "Made." in server.rendered("generate", model="made", prompt="Hi")
    models = server.ollama.list().models
    assert models[0].model == "made:latest"
    smol = next(model for model in models if model.model == "smol:latest")
    assert (smol.details.family, smol.details.parameter_size) == ("llama", "134.52M")
    assert smol.size > 269_000_000 and smol.modified_at <= models[0].modified_at


@pytest.mark.parametrize(
    "content_type", ["application/x-www-form-urlencoded", "multipart/form-data", "text/plain"]
)
def test_a_body_is_json_whatever_its_type(server, content_type):
    prompt = "<a&b> é " * 30_000
    body = json.dumps({"Model": "tiny", "PROMPT": prompt, "raw": True, "_debug_render_only": True})
    in_chunks = iter([body[:9].encode(), body[9:].encode()])
    for content in [body, in_chunks]:
        headers = {"Content-Type": content_type}
        reply = server.http.post("/api/generate", content=content, headers=headers)
        assert reply.json()["_debug_info"]["rendered_template"] == prompt
        assert "<" not in reply.text


def test_a_client_that_waits_is_told_to_continue(server):
    body = b'{"model":"tiny"}'
    connection = server.connect()
    connection.sendall(
        b"POST /api/chat HTTP/1.1\r\nExpect: 100-continue\r\nConnection: close\r\n"
        b"Content-Length: %d\r\n\r\n" % len(body)
    )
    assert connection.recv(100).startswith(b"HTTP/1.1 100 ")
    connection.sendall(body)
    assert b'"done_reason":"load"' in read_all(connection)


def test_an_unread_body_is_not_taken_for_a_request(server):
    body = b"GET /api/version HTTP/1.1\r\n\r\n"
    connection = server.connect()
    connection.sendall(b"POST /absent HTTP/1.1\r\nContent-Length: %d\r\n\r\n" % len(body) + body)
    assert read_all(connection).count(b"HTTP/1.1") == 1


def test_what_is_not_http_gets_a_400(server):
    connection = server.connect()
    connection.sendall(b"hello there\r\n\r\n")
    assert read_all(connection).startswith(b"HTTP/1.1 400 ")


def test_trickled_headers_do_not_hold_a_connection(server):
    with server.connect() as connection:
        connection.sendall(b"GET / HTTP/1.1\r\nX-Slow: ")
        for _ in range(PATIENCE):
            if select.select([connection], [], [], 1)[0]:
                break
            connection.sendall(b"a")
        assert connection.recv(100).startswith(b"HTTP/1.1 408 ")


def test_the_host_guard(server):
    def status(host):
        return server.http.get("/api/tags", headers={"Host": host}).status_code

    for host in ["localhost:1", "LocalHost", "box.local", "192.168.1.9:80", "[::1]:80"]:
        assert status(host) == 200, host
    for host in ["site.example", "localhost.example:80", "127.0.0.1.example", "203.0.113.7"]:
        assert status(host) == 403, host


def test_the_origin_guard(idem):
    with idem.serve(OLLAMA_ORIGINS="https://*.good.example, chrome-extension://*") as server:
        allowed = ["http://localhost:3000", "app://x", "https://a.good.example"]
        for origin in [*allowed, "chrome-extension://abc"]:
            reply = server.http.get("/api/tags", headers={"Origin": origin})
            assert reply.headers["access-control-allow-origin"] == origin
        for origin in ["https://site.example", "http://localhost.example", "null"]:
            assert server.http.get("/api/tags", headers={"Origin": origin}).status_code == 403
        asking = {"Origin": "app://x", "Access-Control-Request-Headers": "x-api-key"}
        preflight = server.http.options("/api/chat", headers=asking)
        assert preflight.status_code == 204
        assert preflight.headers["access-control-allow-headers"] == "x-api-key"


def test_an_api_key_is_required_once_it_is_set(idem):
    with idem.serve(IDEM_API_KEY="sesame") as server:
        for headers, status in [
            ({}, 401),
            ({"Authorization": "Bearer sesam"}, 401),
            ({"Authorization": "Bearer sesame"}, 200),
            ({"x-api-key": "sesame"}, 200),
        ]:
            assert server.http.get("/api/tags", headers=headers).status_code == status
        assert "IDEM_API_KEY" in idem.command("list", OLLAMA_HOST=server.url).stderr
        assert "tiny" in idem.succeed("list", OLLAMA_HOST=server.url, IDEM_API_KEY="sesame").stdout
