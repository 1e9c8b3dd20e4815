"""The services.xml of a new application."""

from tf2rank.vespa.package.deployment import Deployment

_SERVICES = """<?xml version="1.0" encoding="utf-8"?>
<services version="1.0">
    <container id="default" version="1.0">
{container}
    </container>
{content}</services>
"""
_CONTENT = """    <content id="content" version="1.0">
        <min-redundancy>{nodes}</min-redundancy>
        <documents>
            <document type="{schema}" mode="index"/>
        </documents>
        <nodes count="{nodes}"/>
    </content>
"""
_CLOUD_NODES = 2  # Vespa Cloud's production zones refuse a cluster of one node, and a single copy of a document


def services(options: Deployment) -> str:
    elements = ["<model-evaluation/>"] if options.stateless else ["<search/>", "<document-api/>"]
    if options.cloud:
        elements.append(f'<nodes count="{_CLOUD_NODES}"/>')
    content = _CONTENT.format(schema=options.schema, nodes=_CLOUD_NODES if options.cloud else 1)
    container = "\n".join(f"        {element}" for element in elements)
    return _SERVICES.format(container=container, content="" if options.stateless else content)
