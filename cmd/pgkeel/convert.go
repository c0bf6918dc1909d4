package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pgkeel/pgkeel/render/convert"
	"github.com/pgkeel/pgkeel/render/source"
)

func convertCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "convert [FILE...]",
		Short: "Turn CloudNativePG's manifests into pgkeel's",
		Long: "Print a PostgresCluster for each Cluster of CloudNativePG in the files, or on standard input, with its\n" +
			"ScheduledBackup, ObjectStore, Database and Pooler. Standard error lists each field that is left behind.",
		Example: "  pgkeel convert --import cluster.yaml objectstore.yaml > shop.yaml\n  kubectl kustomize apps/shop | pgkeel convert --namespace prod",
	}
	o, flags := convert.Options{Variables: map[string]string{}}, command.Flags()
	flags.StringVarP(&o.Namespace, "namespace", "n", "", "the namespace of the objects that name none")
	imports := flags.Bool("import", false, "follow the running cluster under a new name, and inherit its host names")
	suffix := flags.String("suffix", "-keel", "what --import adds to the name")
	flags.BoolVar(&o.NewPasswords, "new-passwords", false, "generate the passwords that CloudNativePG generated, in place of reading its Secrets")
	flags.StringVar(&o.PoolerImage, "pooler-image", "", "PgBouncer's image, for a Pooler that names none")
	variables := flags.StringArray("var", nil, "NAME=VALUE for a ${NAME} in the input; may be repeated")
	command.MarkFlagsMutuallyExclusive("import", "new-passwords")
	command.RunE = func(cmd *cobra.Command, args []string) error {
		for _, pair := range *variables {
			name, value, ok := strings.Cut(pair, "=")
			if !ok {
				return errors.New("--var must be NAME=VALUE")
			}
			o.Variables[name] = value
		}
		if *imports {
			if o.ImportSuffix = *suffix; *suffix == "" {
				return errors.New("--suffix cannot be empty: the new cluster runs beside the old one")
			}
		}
		files, err := readInputs(cmd.InOrStdin(), args)
		if err != nil {
			return err
		}
		result, err := convert.Convert(files, o)
		if err != nil {
			return err
		}
		for _, note := range result.Notes {
			cmd.PrintErrln(note)
		}
		_, err = cmd.OutOrStdout().Write(result.YAML)
		return err
	}
	return command
}

// readInputs reads standard input for the name -, or if there is no name.
func readInputs(stdin io.Reader, names []string) ([]convert.File, error) {
	if len(names) == 0 {
		names = []string{"-"}
	}
	files := make([]convert.File, len(names))
	for i, name := range names {
		var err error
		if files[i], err = readInput(stdin, name); err != nil {
			return nil, err
		}
	}
	return files, nil
}

func readInput(from io.Reader, name string) (convert.File, error) {
	if name == "-" {
		name = "standard input"
	} else {
		file, err := os.Open(name)
		if err != nil {
			return convert.File{}, err
		}
		defer file.Close()
		from = file
	}
	data, err := io.ReadAll(io.LimitReader(from, source.MaxFileSize+1))
	if len(data) > source.MaxFileSize {
		err = fmt.Errorf("%s: is larger than %d MiB", name, source.MaxFileSize>>20)
	}
	return convert.File{Name: name, Data: data}, err
}
