// Command image packs the built programs into pgkeel's image, with no Docker daemon and no base image.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"

	"github.com/pgkeel/pgkeel/test/lab/image"
)

func main() {
	bin := flag.String("bin", "bin", "the directory that holds the programs")
	tag := flag.String("tag", "dev", "the image's tag")
	archive := flag.String("o", "dist/pgkeel-image.tar", "the archive to write")
	flag.Parse()
	if err := image.Pgkeel(context.Background(), *bin, *archive, *tag); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
	fmt.Printf("%s holds pgkeel:%s\n", *archive, *tag)
}
