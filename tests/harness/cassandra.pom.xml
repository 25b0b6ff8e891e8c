<!-- Names the Cassandra server that the tests run. `make test` copies its jars to .cache/cassandra. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>rankband</groupId>
  <artifactId>test-cassandra</artifactId>
  <version>0</version>
  <dependencies>
    <dependency>
      <groupId>org.apache.cassandra</groupId>
      <artifactId>cassandra-all</artifactId>
      <version>5.0.9</version>
    </dependency>
  </dependencies>
</project>
