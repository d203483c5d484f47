"""What users can do, written once. Programs start with `connect()`."""

from ..core.documents import ReadOptions
from ..core.errors import WiremarkError
from ..core.generation.request import Message
from ..core.scores import Verdict
from .admin_log import LogQuery
from .client import Client
from .connection import connect
from .corpora import NewCorpus
from .history import Filter, Search, Tally
from .inputs import Location, Prompt, Text, Upload
from .jobs import Job, JobQuery, Paging
from .operation import Conflict, Forbidden, Limits, NotFound, Role, TooMany, Unauthorized
from .profiles import NewProfile, Tuning
from .reports import ReportOptions
from .retention import Purge
from .rows import Row
from .schedules import NewSchedule
from .specs import Detect, Embed, Generate
from .tokens import NewToken
from .transfer import Passphrase, ProfileFile, ProfileImport
from .webhooks import NewWebhook

__all__ = [
    "Client",
    "Conflict",
    "Detect",
    "Embed",
    "Filter",
    "Forbidden",
    "Generate",
    "Job",
    "JobQuery",
    "Limits",
    "Location",
    "LogQuery",
    "Message",
    "NewCorpus",
    "NewProfile",
    "NewSchedule",
    "NewToken",
    "NewWebhook",
    "NotFound",
    "Paging",
    "Passphrase",
    "ProfileFile",
    "ProfileImport",
    "Prompt",
    "Purge",
    "ReadOptions",
    "ReportOptions",
    "Role",
    "Row",
    "Search",
    "Tally",
    "Text",
    "TooMany",
    "Tuning",
    "Unauthorized",
    "Upload",
    "Verdict",
    "WiremarkError",
    "connect",
]  # fmt: skip
