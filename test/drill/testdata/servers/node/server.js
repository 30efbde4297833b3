const server = require('http').createServer((request, response) => response.end('ok\n'));
server.listen(8080);
