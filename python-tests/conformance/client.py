"""The client for the official suite's client scenarios. The suite gives the URL as the last argument."""

import asyncio
import json
import os
import sys

from ferrule import Client, ClientError

SAMPLES = {"string": "text", "number": 2, "integer": 2, "boolean": True}


def sample_arguments(tool):
    schema = tool["inputSchema"]
    return {name: SAMPLES[schema["properties"][name]["type"]] for name in schema.get("required", ())}


async def use_everything(client):
    for tool in await client.list_tools():
        await client.call_tool(tool["name"], sample_arguments(tool))
    if "resources" in client.server_capabilities:
        for resource in await client.list_resources():
            await client.read_resource(resource["uri"])
    if "prompts" in client.server_capabilities:
        for prompt in await client.list_prompts():
            await client.get_prompt(prompt["name"])


async def make_given_calls(client):
    for call in json.loads(os.environ["MCP_CONFORMANCE_CONTEXT"])["toolCalls"]:
        await client.call_tool(call["name"], call["arguments"])


async def call_all_at_once(client):
    await asyncio.gather(*(client.call_tool(tool["name"]) for tool in await client.list_tools()))


async def echo_schema(client):
    tools = {tool["name"]: tool for tool in await client.list_tools()}
    await client.call_tool("json_schema_echo", {"schema": tools["json_schema_2020_12_tool"]["inputSchema"]})


async def load_skills(client):
    for skill in await client.list_skills():
        try:
            await client.read_skill(skill)
        except ClientError as refusal:
            print(refusal)
        else:
            for file in skill["resources"]:
                await client.read_skill(skill, file["uri"].removeprefix(skill["uri"].removesuffix("SKILL.md")))


SCENARIOS = {
    "sep-2640-client-no-prefetch": Client.list_skills,
    "sep-2640-client-verify-digest": load_skills,
    "sep-2640-client-verify-frontmatter": load_skills,
    "sep-2640-client-verify-size": load_skills,
    "http-custom-headers": make_given_calls,
    "json-schema-2020-12-preservation": echo_schema,
    "json-schema-ref-no-deref": Client.list_tools,
    "sep-2322-client-request-state": call_all_at_once,
}


async def main():
    scenario = SCENARIOS.get(os.environ["MCP_CONFORMANCE_SCENARIO"], use_everything)
    async with Client(sys.argv[-1], on_elicit=lambda _: True, on_sample=lambda _: "text", roots=["."]) as client:
        await scenario(client)


if __name__ == "__main__":
    asyncio.run(main())
