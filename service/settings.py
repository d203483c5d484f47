"""Settings, from `WIREMARK_…` environment variables."""

from pathlib import Path

from pydantic import Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

from ..core.errors import WiremarkError, describe

PREFIX = "WIREMARK_"


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix=PREFIX, env_ignore_empty=True, use_attribute_docstrings=True)

    home: Path = Path("~/.wiremark")
    """The folder of the master secret, and of the embedded database and broker."""
    database_url: str | None = Field(default=None, repr=False)
    """A PostgreSQL URL. Without it, SQLite in the home folder."""
    broker_url: str | None = Field(default=None, repr=False)
    """A Redis URL. Without it, files in the home folder."""
    master_secret: SecretStr | None = Field(default=None, min_length=32)
    """Encrypts keys and uploaded text; 32 characters or more. Without it, `master.key` in the home folder."""
    url: str | None = None
    """A server for commands and `connect()` to talk to. Without it, they use the store directly."""
    token: SecretStr | None = None
    """The bearer token for that server."""
    keep_inputs_seconds: float = Field(default=86400, ge=0)
    """How long a job's encrypted input is kept after it ends, for retries."""
    lease_seconds: float = Field(default=30, gt=0)
    """How long a silent worker keeps its work and its locks before another gets them."""
    stall_seconds: float = Field(default=120, gt=0, le=1e6)
    """How long a worker may stand still on an item before it counts as hung."""
    drain_seconds: float = Field(default=60, ge=0)
    """How long a stopping worker may go on with its work before it hands that back."""

    @field_validator("home")
    @classmethod
    def _absolute(cls, home: Path) -> Path:
        return home.expanduser().absolute()

    @classmethod
    def load(cls) -> "Settings":
        try:
            return cls()
        except ValidationError as error:
            problems = (f"{PREFIX}{str(item['loc'][0]).upper()}: {describe(item)}" for item in error.errors())
            raise WiremarkError("; ".join(problems)) from None

    def environment(self) -> dict[str, str]:
        """These settings, for a child process."""
        values = {
            name: value.get_secret_value() if isinstance(value, SecretStr) else value for name, value in self
        }
        return {PREFIX + name.upper(): "" if value is None else str(value) for name, value in values.items()}
