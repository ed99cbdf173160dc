<?xml version="1.0" encoding="UTF-8"?>
<!-- A branch behind a NAT may reach its server, but not by SSH. The untyped node is a place for a firewall. -->
<NFV>
  <graphs>
    <graph id="0">
      <node name="192.168.7.-1" functional_type="WEBCLIENT"><neighbour name="198.51.100.7"/></node>
      <node name="198.51.100.7" functional_type="NAT">
        <neighbour name="192.168.7.-1"/><neighbour name="192.0.2.1"/>
        <configuration name="branch"><nat><source>192.168.7.-1</source></nat></configuration>
      </node>
      <node name="192.0.2.1"><neighbour name="198.51.100.7"/><neighbour name="203.0.113.80"/></node>
      <node name="203.0.113.80" functional_type="WEBSERVER"><neighbour name="192.0.2.1"/></node>
    </graph>
  </graphs>
  <PropertyDefinition>
    <Property graph="0" name="ReachabilityProperty" src="192.168.7.-1" dst="203.0.113.80"/>
    <Property graph="0" name="IsolationProperty" src="192.168.7.-1" dst="203.0.113.80" lv4proto="TCP" dst_port="22"/>
  </PropertyDefinition>
</NFV>
