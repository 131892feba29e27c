from pydantic import BaseModel


class Trigger(BaseModel):
    name: str
