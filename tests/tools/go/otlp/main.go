// Prints the OTLP trace export in the named file as JSON, by OpenTelemetry's own definitions for Go.
package main

import (
	"fmt"
	"log"
	"os"

	traces "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

func main() {
	export, err := os.ReadFile(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	var decoded traces.TracesData
	if err := proto.Unmarshal(export, &decoded); err != nil {
		log.Fatal(err)
	}
	fmt.Println(protojson.Format(&decoded))
}
