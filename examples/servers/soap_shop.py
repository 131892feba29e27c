"""A SOAP service to try the mesh on: python examples/servers/soap_shop.py

Its WSDL is at http://127.0.0.1:9000/stock?wsdl.
"""

from xml.etree import ElementTree

import uvicorn
from fastapi import FastAPI, Request, Response

WSDL = """<definitions xmlns="http://schemas.xmlsoap.org/wsdl/" xmlns:soap="http://schemas.xmlsoap.org/wsdl/soap/"
  xmlns:xsd="http://www.w3.org/2001/XMLSchema" xmlns:shop="urn:shop" targetNamespace="urn:shop">
  <message name="Request"><part name="product" type="xsd:string"/></message>
  <message name="Reply"><part name="in_stock" type="xsd:int"/><part name="price" type="xsd:decimal"/></message>
  <portType name="Stock">
    <operation name="GetStock">
      <documentation>Check a product's stock and price</documentation>
      <input message="shop:Request"/><output message="shop:Reply"/>
    </operation>
  </portType>
  <binding name="StockBinding" type="shop:Stock">
    <soap:binding style="rpc" transport="http://schemas.xmlsoap.org/soap/http"/>
    <operation name="GetStock">
      <soap:operation soapAction="urn:GetStock"/>
      <input><soap:body use="literal" namespace="urn:shop"/></input>
      <output><soap:body use="literal" namespace="urn:shop"/></output>
    </operation>
  </binding>
  <service name="Shop">
    <port name="Main" binding="shop:StockBinding"><soap:address location="http://127.0.0.1:9000/stock"/></port>
  </service>
</definitions>"""
PRODUCTS = {"kettle": (14, "19.90"), "teapot": (0, "32.00")}

app = FastAPI()


def envelope(body: str, status: int = 200) -> Response:
    text = f'<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"><s:Body>{body}</s:Body></s:Envelope>'
    return Response(text, status, media_type="text/xml")


@app.get("/stock")
def describe() -> Response:
    return Response(WSDL, media_type="text/xml")


@app.post("/stock")
async def get_stock(request: Request) -> Response:
    product = ElementTree.fromstring(await request.body()).findtext(".//product")
    if product not in PRODUCTS:
        fault = "<faultcode>s:Client</faultcode><faultstring>There is no such product</faultstring>"
        return envelope(f"<s:Fault>{fault}</s:Fault>", 500)
    in_stock, price = PRODUCTS[product]
    parts = f"<in_stock>{in_stock}</in_stock><price>{price}</price>"
    return envelope(f'<shop:GetStockResponse xmlns:shop="urn:shop">{parts}</shop:GetStockResponse>')


if __name__ == "__main__":
    uvicorn.run(app, port=9000)
