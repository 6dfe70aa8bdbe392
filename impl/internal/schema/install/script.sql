{{/* What is printed. To all but goose, its annotations are comments. */ -}}
{{if eq .From 1}}-- +goose NO TRANSACTION
{{end -}}
-- +goose Up
{{if le .From 1 -}}
-- +goose StatementBegin
{{template "door.sql" . -}}
-- +goose StatementEnd

{{end -}}
-- +goose StatementBegin
{{template "migrate.sql" . -}}
-- +goose StatementEnd
