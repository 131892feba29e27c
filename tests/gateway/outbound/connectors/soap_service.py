"""A SOAP service that shares no code with zeep. libxml2 holds each document-style request to the schema."""

from xml.sax.saxutils import escape

from aiohttp import web
from lxml import etree

ENVELOPES = {"1.1": "http://schemas.xmlsoap.org/soap/envelope/", "1.2": "http://www.w3.org/2003/05/soap-envelope"}
BINDINGS = {"1.1": "http://schemas.xmlsoap.org/wsdl/soap/", "1.2": "http://schemas.xmlsoap.org/wsdl/soap12/"}
MEDIA_TYPES = {"1.1": "text/xml", "1.2": "application/soap+xml"}

TYPES = """<x:schema xmlns:x="http://www.w3.org/2001/XMLSchema" xmlns:t="urn:shop" targetNamespace="urn:shop"
  elementFormDefault="qualified">
<x:simpleType name="Speed"><x:restriction base="x:string">
  <x:enumeration value="普通"/><x:enumeration value="加急"/></x:restriction></x:simpleType>
<x:complexType name="Line"><x:sequence><x:element name="item" type="x:string"/>
  <x:element name="part" type="t:Line" minOccurs="0" maxOccurs="unbounded"/></x:sequence>
  <x:attribute name="count" type="x:int"/></x:complexType>
<x:complexType name="Price"><x:sequence><x:element name="total" type="x:decimal"/></x:sequence></x:complexType>
<x:complexType name="Offer"><x:complexContent><x:extension base="t:Price">
  <x:sequence><x:element name="until" type="x:date"/></x:sequence></x:extension></x:complexContent></x:complexType>
<x:element name="Quote"><x:complexType><x:sequence><x:element name="note" type="x:string"/>
  <x:element name="speed" type="t:Speed" minOccurs="0"/><x:element name="line" type="t:Line" minOccurs="0"/>
  <x:choice minOccurs="0"><x:element name="email" type="x:string"/><x:element name="phone" type="x:string"/></x:choice>
  </x:sequence></x:complexType></x:element>
<x:element name="Quoted"><x:complexType><x:sequence><x:element name="note" type="x:string"/>
  <x:element name="price" type="t:Price"/></x:sequence></x:complexType></x:element>
<x:element name="Tenant" type="x:string"/>
</x:schema>"""


def wsdl(version, address, types='<x:schema><x:import namespace="urn:shop" schemaLocation="types.xsd"/></x:schema>'):
    rpc = '<s:body use="literal" namespace="urn:shop"/>'
    return f"""<?xml version="1.0" encoding="GB2312"?>
<definitions xmlns="http://schemas.xmlsoap.org/wsdl/" xmlns:s="{BINDINGS[version]}" xmlns:t="urn:shop"
  xmlns:x="http://www.w3.org/2001/XMLSchema" xmlns:enc="http://schemas.xmlsoap.org/soap/encoding/"
  xmlns:w="http://schemas.xmlsoap.org/wsdl/" targetNamespace="urn:shop">
<types>{types}<x:schema targetNamespace="urn:old" xmlns:o="urn:old"><x:complexType name="Numbers"><x:complexContent>
  <x:restriction base="enc:Array"><x:attribute ref="enc:arrayType" w:arrayType="x:int[]"/></x:restriction>
  </x:complexContent></x:complexType></x:schema></types>
<message name="QuoteIn"><part name="body" element="t:Quote"/></message>
<message name="QuoteOut"><part name="body" element="t:Quoted"/></message>
<message name="Head"><part name="tenant" element="t:Tenant"/></message>
<message name="AddIn"><part name="a" type="x:int"/><part name="b" type="x:int"/></message>
<message name="AddOut"><part name="sum" type="x:int"/></message>
<message name="SumIn"><part name="all" type="o:Numbers" xmlns:o="urn:old"/></message>
<portType name="Shop">
  <operation name="Quote"><documentation>计算运费</documentation>
    <input message="t:QuoteIn"/><output message="t:QuoteOut"/></operation>
  <operation name="Add"><input message="t:AddIn"/><output message="t:AddOut"/></operation>
  <operation name="Sum"><input message="t:SumIn"/><output message="t:AddOut"/></operation>
</portType>
<binding name="Soap" type="t:Shop"><s:binding style="document" transport="http://schemas.xmlsoap.org/soap/http"/>
  <operation name="Quote"><s:operation soapAction="urn:Quote"/>
    <input><s:body use="literal"/><s:header message="t:Head" part="tenant" use="literal"/></input>
    <output><s:body use="literal"/></output></operation>
  <operation name="Add"><s:operation soapAction="urn:Add" style="rpc"/>
    <input>{rpc}</input><output>{rpc}</output></operation>
  <operation name="Sum"><s:operation soapAction="urn:Sum" style="rpc"/>
    <input>{rpc}</input><output>{rpc}</output></operation>
</binding>
<service name="Shops"><port name="Main" binding="t:Soap"><s:address location="{address}"/></port></service>
</definitions>"""


class Service:
    def __init__(self, version):
        self.version = version
        self.bodies = []

    async def serve(self, request):
        if request.path.endswith("types.xsd"):
            return web.Response(text=TYPES)
        if request.method == "GET":
            description = wsdl(self.version, request.url.with_query(None)).encode("gb2312")
            return web.Response(body=description) if "wsdl" in request.query else web.Response(status=405)
        envelope = etree.fromstring(await request.read())
        self.bodies.append(asked := envelope.find(f"{{{ENVELOPES[self.version]}}}Body")[0])
        action = request.headers["SOAPAction" if self.version == "1.1" else "Content-Type"]
        assert request.content_type == MEDIA_TYPES[self.version] and f'"urn:{etree.QName(asked).localname}"' in action
        if asked.tag == "{urn:shop}Add":
            total = int(asked.findtext("a")) + int(asked.findtext("b"))
            return self._reply(f"<t:AddResponse><sum>{total}</sum></t:AddResponse>")
        etree.XMLSchema(etree.fromstring(TYPES)).assertValid(asked)
        return self._quote(asked.findtext("{urn:shop}note") + envelope.findtext("{*}Header/{urn:shop}Tenant", ""))

    def _quote(self, note):
        if note in ("caller", "server"):
            return self._fault(note == "caller")
        offer = '<t:price i:type="t:Offer"><t:total>19.90</t:total><t:until>2030-01-31</t:until></t:price>'
        extra = "<t:added>new</t:added>" if note == "newer" else ""
        doctype = '<!DOCTYPE e:Envelope [<!ENTITY word "expanded">]>' if note == "entity" else ""
        text = "&word;" if doctype else escape(note)
        return self._reply(f"<t:Quoted><t:note>{text}</t:note>{offer}{extra}</t:Quoted>", doctype=doctype)

    def _fault(self, by_caller):
        if self.version == "1.1":
            code = "Client" if by_caller else "Server"
            said = f"<faultcode>e:{code}</faultcode><faultstring>库存不足</faultstring><detail><left>2</left></detail>"
        else:
            code = f"<e:Code><e:Value>e:{'Sender' if by_caller else 'Receiver'}</e:Value></e:Code>"
            said = f"{code}<e:Reason><e:Text>库存不足</e:Text></e:Reason><e:Detail><left>2</left></e:Detail>"
        return self._reply(f"<e:Fault>{said}</e:Fault>", 400 if by_caller and self.version == "1.2" else 500)

    def _reply(self, body, status=200, doctype=""):
        names = f'xmlns:e="{ENVELOPES[self.version]}" xmlns:t="urn:shop"'
        names += ' xmlns:i="http://www.w3.org/2001/XMLSchema-instance"'
        text = f"{doctype}<e:Envelope {names}><e:Body>{body}</e:Body></e:Envelope>"
        return web.Response(text=text, status=status, content_type=MEDIA_TYPES[self.version])
