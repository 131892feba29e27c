"""Settings of the embedder and the router."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, SecretStr, StringConstraints

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"

Url = Annotated[str, StringConstraints(pattern=r"^https?://")]


class EmbeddingSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    model: str = Field(
        default=DEFAULT_MODEL,
        min_length=1,
        description="A model that fastembed lists, a Hugging Face repository, a folder, or the model's name at `url`.",
    )
    model_file: str = Field(
        default="onnx/model_quantized.onnx", description="The ONNX file within a repository or a folder."
    )
    url: Url | None = Field(
        default=None, description="The base URL of an OpenAI-compatible API, such as http://127.0.0.1:11434/v1."
    )
    api_key: SecretStr | None = None
    threads: int = Field(default=1, ge=1, le=64)
    timeout_s: float = Field(default=15, gt=0, description="How long a download or the API may stay silent.")


class LlmSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    url: Url = Field(description="The base URL of an OpenAI-compatible API, such as http://127.0.0.1:11434/v1.")
    model: str = Field(min_length=1)
    api_key: SecretStr | None = None
    timeout_s: float = Field(default=4, gt=0, description="For one answer; the task's deadline may leave less.")
    max_tokens: int = Field(default=512, ge=1)
    concurrency: int = Field(default=16, ge=1, le=100, description="Requests under way at once, in each service.")
    response_format: Literal["json_schema", "json_object"] = "json_schema"
    extra_body: dict[str, Any] = Field(default={}, description="Added to each request; null takes a field out.")


class RoutingSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    min_confidence: float = Field(
        default=0.6, ge=0, le=1, description="How sure a route must be among 10 tools; more among many."
    )
    min_margin: float = Field(default=0.04, ge=0, description="Route only if its score leads the next by this much.")
    min_relevance: float = Field(
        default=0.2, ge=0, le=1, description="Refuse when the catalog is less likely than this to hold an answer."
    )
    llm: LlmSettings | None = None
