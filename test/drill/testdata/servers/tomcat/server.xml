<Server port="-1">
  <Service name="Catalina">
    <!-- The timeout is that of the server.xml that comes with Tomcat. -->
    <Connector port="8080" connectionTimeout="20000"/>
    <Engine name="Catalina" defaultHost="localhost">
      <Host name="localhost" appBase="/scratch/webapps" workDir="/scratch/work" autoDeploy="false">
        <Context path="" docBase="/app" altDDName="/app/web.xml">
          <JarScanner scanClassPath="false"/>
          <Resources allowLinking="true"/>
        </Context>
      </Host>
    </Engine>
  </Service>
</Server>
