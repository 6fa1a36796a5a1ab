"""Embedding models and rerankers, against sentence-transformers and Transformers."""

import json
import shutil

import numpy as np
import openai
import pytest
from converters import convert_with_ollama
from harness import CHAT, Server, counts, left_open, user, wait_for
from homes import Home
from tiny_encoders import EMBEDDERS, RERANKERS

TEXTS = [
    "The café and the naïve façade, Ångström!",
    "你好，世界。",
    "x",
    "  def tide():\n\treturn 42  ",
    " ".join(["the tide is turning and it turned"] * 4),
]
QUERY = "when does the tide turn?"


def embed(server, texts, **fields):
    response = server.http.post("/v1/embeddings", json={"input": texts, **fields})
    assert response.status_code == 200, response.text
    return np.array([item["embedding"] for item in response.json()["data"]], np.float32)


def scores(server, query, documents):
    response = server.http.post("/v1/rerank", json={"query": query, "documents": documents})
    assert response.status_code == 200, response.text
    return [result["relevance_score"] for result in sorted(response.json()["results"], key=lambda r: r["index"])]


def assert_matches(server, model, tolerance=1e-4):
    if model.name in RERANKERS:
        actual, expected = np.array(scores(server, QUERY, TEXTS)), np.array(model.scores(QUERY, TEXTS))
    else:
        actual, expected = embed(server, TEXTS), model.embed(TEXTS)
    assert np.abs(actual - expected).max() < tolerance * max(np.ptp(expected), 0.2)


@pytest.mark.parametrize("name", EMBEDDERS + RERANKERS)
def test_folders(name, tiny_encoder, serve_model):
    with serve_model(tiny_encoder(name).folder) as server:
        assert_matches(server, tiny_encoder(name))


@pytest.mark.full
@pytest.mark.parametrize("name", [name for name in EMBEDDERS + RERANKERS if name != "bert-reranker"])
def test_llama_cpps_files(name, tiny_encoder, convert, serve_model, tmp_path):
    model = tiny_encoder(name)
    pre = "qwen2" if "qwen" in name else "bert-bge"
    with serve_model(convert(model.folder, tmp_path / "out", ["--sentence-transformers-dense-modules"], pre)) as server:
        assert_matches(server, model)


@pytest.mark.full
def test_a_reranker_whose_pooler_was_dropped_is_refused(tiny_encoder, convert, home, tmp_path):
    path = convert(tiny_encoder("bert-reranker").folder, tmp_path / "out", pre="bert-bge")
    assert "left out the pooler" in home.run("models", "inspect", path).stderr


@pytest.mark.full
@pytest.mark.parametrize("device", ["cuda", "vulkan"])
@pytest.mark.parametrize("name", ["bert-reranker", "embeddinggemma", "qwen3-embedding"])
@pytest.mark.parametrize(("cache", "tolerance"), [("f32", 1e-4), ("f16", 0.02)])
def test_on_a_gpu(name, device, cache, tolerance, tiny_encoder, serve_on):
    with serve_on(device, tiny_encoder(name).folder, "--kv", cache) as server:
        assert_matches(server, tiny_encoder(name), tolerance)
    assert "CPU runs" not in server.log.read_text()


def assert_close_to_sentence_transformers(server, folder, least=0.9999):
    from sentence_transformers import SentenceTransformer

    texts = [*TEXTS, "Größere Übungen, señor; Привет 🫖 ｆｕｌｌ", "机器学习是人工智能的一个分支。"]
    expected = SentenceTransformer(str(folder), device="cpu").encode(texts, normalize_embeddings=True)
    assert (embed(server, texts) * expected).sum(1).min() > least


def test_minilm(hub_model, serve_model):
    folder = hub_model("sentence-transformers/all-MiniLM-L6-v2")
    with serve_model(folder) as server:
        assert_close_to_sentence_transformers(server, folder)


@pytest.mark.full
def test_minilm_as_others_convert_it(hub_model, convert, ollama_program, serve_model, tmp_path):
    folder = hub_model("sentence-transformers/all-MiniLM-L6-v2")
    paths = [convert(folder, tmp_path / "out", ["--outtype", "f16"])]
    # Ollama takes no links, and nothing from a subfolder.
    flat = shutil.copytree(folder, tmp_path / "copy", ignore=shutil.ignore_patterns("1_Pooling"))
    (flat / "modules.json").write_text((folder / "modules.json").read_text().replace("1_Pooling", "."))
    config = json.loads((folder / "config.json").read_text())
    (flat / "config.json").write_text(json.dumps(config | {"pooling_mode_mean_tokens": True}))
    for path in [*paths, convert_with_ollama(ollama_program, flat, tmp_path / "ollama")]:
        with serve_model(path) as server:
            assert_close_to_sentence_transformers(server, folder)


@pytest.mark.full
def test_a_trained_model_with_a_unigram_tokenizer(hub_model, serve_model):
    folder = hub_model("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2")
    with serve_model(folder) as server:
        assert_close_to_sentence_transformers(server, folder)


def test_the_cross_encoder_gives_its_scores(hub_model, serve_model):
    from sentence_transformers import CrossEncoder

    folder = hub_model("cross-encoder/ms-marco-MiniLM-L6-v2")
    documents = [*TEXTS, "The tide turns at noon, and again six hours later.", "long " * 600]
    expected = CrossEncoder(str(folder), device="cpu").predict([(QUERY, document) for document in documents])
    with serve_model(folder) as server:
        assert scores(server, QUERY, documents[:-1]) == pytest.approx(expected[:-1], abs=1e-3)
        fields = {"query": QUERY, "texts": documents[-1:]}
        assert "too long" in server.http.post("/rerank", json=fields).text
        (cut,) = server.http.post("/rerank", json=fields | {"truncate": True}).json()
        assert cut["score"] == pytest.approx(expected[-1], abs=1e-3)


@pytest.mark.parametrize("name", ["embeddinggemma", "qwen3-embedding"])
def test_an_embedding_has_the_same_bits_alone_or_in_a_batch(name, tiny_encoder, serve_model):
    texts = [("the tide " * count).strip() for count in (1, 24, 7, 27, 2, 19)] * 14
    with serve_model(tiny_encoder(name).folder, "--kv", "f16") as server:
        together = embed(server, texts)
    with serve_model(tiny_encoder(name).folder, "--kv", "f16", "--threads", 1) as server:
        alone = np.concatenate([embed(server, text) for text in texts[:6]])
    assert (together == np.tile(alone, (14, 1))).all()


@pytest.fixture(scope="module")
def library(hone, model, tiny_encoder, tmp_path_factory):
    """A server that was started with a chat model, on a machine that has an embedding model and a reranker."""
    home = Home(hone, tmp_path_factory.mktemp("library") / "user")
    for name in ["bert", "bert-reranker"]:
        home.in_hub_cache(f"org/{name}", tiny_encoder(name).folder)
    command = [hone, "serve", model, "--ollama", "--port", 0, "--tuning", "off", "--kv", "f32", "--ctx", 512]
    with Server(command, home.folder, home.variables) as server:
        yield server


def test_encoders_stay_loaded_beside_a_chat_model(library, tiny_encoder):
    for _ in range(2):
        assert_matches(library, tiny_encoder("bert"))
        assert_matches(library, tiny_encoder("bert-reranker"))
        assert counts(library.ask(CHAT, "Hello", limit=2, ignore_eos=True))[2] == 2
    assert library.log.read_text().count("loading ") == 3


def test_a_reply_does_not_wait_for_indexing(library):
    def steps():
        hosted = library.http.get("/app/activity").json()["hosted"]
        return sum(one["status"]["totals"]["steps"] for one in hosted if one["name"].endswith("bert"))

    embed(library, "warm")
    before = steps()
    with left_open(library, {"input": [TEXTS[-1]] * 8192}, "/v1/embeddings"):
        wait_for(lambda: steps() > before)
        library.ask(CHAT, "Hello", limit=2)
        assert embed(library, "a query").shape[0] == 1
        answered = steps()
        wait_for(lambda: steps() > answered, 10)


def test_openais_library(library, tiny_encoder):
    expected = tiny_encoder("bert").embed(TEXTS)
    for options in [{}, {"encoding_format": "float"}]:  # by default it asks for base64, and decodes that
        reply = library.openai.embeddings.create(model="org/bert", input=TEXTS, **options)
        assert np.array([item.embedding for item in reply.data]) == pytest.approx(expected, abs=1e-5)
        assert reply.usage.prompt_tokens > 2 * len(TEXTS)
    (short,) = library.openai.embeddings.create(model="text-embedding-3-small", input=TEXTS[0], dimensions=8).data
    assert short.embedding == pytest.approx(expected[0, :8] / np.linalg.norm(expected[0, :8]), abs=1e-5)
    for fields, cause in [({"input": "tide " * 900}, "too long"), ({"input": "x", "dimensions": 9999}, "dimensions")]:
        with pytest.raises(openai.BadRequestError, match=cause):
            library.openai.embeddings.create(model="org/bert", **fields)


def test_ollamas_library(library, ollama, tiny_encoder):
    client, model = ollama.Client(library.url), tiny_encoder("bert")
    texts = [*TEXTS, "tide " * 900]
    assert np.array(client.embed("org/bert", texts).embeddings) == pytest.approx(model.embed(texts), abs=1e-5)
    assert len(client.embed("org/bert", "x", dimensions=8).embeddings[0]) == 8
    with pytest.raises(ollama.ResponseError, match="too long"):
        client.embed("org/bert", texts, truncate=False)
    raw = np.array(client.embeddings("org/bert", "x").embedding)
    assert raw / np.linalg.norm(raw) == pytest.approx(model.embed(["x"])[0], abs=1e-5)


def test_llama_servers_forms(library):
    (item,) = library.http.post("/embedding", json={"content": "x"}).json()
    assert (np.float32(item["embedding"]) == embed(library, "x")).all()
    fields = {"query": QUERY, "documents": TEXTS, "top_n": 2, "return_documents": True}
    best = library.http.post("/rerank", json=fields).json()["results"]
    assert [one["document"]["text"] for one in best] == [
        TEXTS[i] for i in np.argsort(scores(library, QUERY, TEXTS))[:-3:-1]
    ]


@pytest.mark.parametrize("texts", [[], [[]], [3.5], [[10**9]], {"a": 1}, None, ["x"] * 8193])
def test_bad_input_is_refused(texts, library):
    assert library.http.post("/v1/embeddings", json={"input": texts}).status_code == 400


def test_each_kind_of_model_does_only_its_own_job(tiny_encoder, serve_model):
    with serve_model(tiny_encoder("bert").folder) as server:
        response = server.http.post(CHAT, json={"messages": [user("Hi")]})
        assert response.status_code == 400
        assert "embedding" in response.text


def test_an_encoder_is_tuned(tiny_encoder, home):
    result = home.run("tune", tiny_encoder("bert").folder, "--budget", 1, "--threads", 1, "--json")
    assert any("attention" in kernel["name"] for kernel in json.loads(result.stdout)["kernels"])
