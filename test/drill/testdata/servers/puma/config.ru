run ->(_env) { [200, { "content-length" => "3" }, ["ok\n"]] }
